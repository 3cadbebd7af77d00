package server

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/minio/highwayhash"
	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/sexton-dev/sexton/internal/bus"
)

// The server skips a stream or a consumer whose description on disk is damaged, and then either stays unhealthy or
// cannot create it again. This file mends the data folder. It never changes a message.

// storedStream is the folder of a stream.
type storedStream string

func storedStreams(dataDir string) (streams []storedStream) {
	root := filepath.Join(dataDir, natsserver.JetStreamStoreDir, natsserver.DEFAULT_GLOBAL_ACCOUNT, "streams")
	for _, config := range bus.StreamConfigs() {
		if info, err := os.Stat(filepath.Join(root, config.Name)); err == nil && info.IsDir() {
			streams = append(streams, storedStream(filepath.Join(root, config.Name)))
		}
	}
	return streams
}

// HasStreams reports whether a data folder has any streams, other than those of an unfinished restore. It goes by the files,
// since a server that is started on a folder changes it.
func HasStreams(dataDir string) bool {
	streams := storedStreams(dataDir)
	return len(streams) > 0 && !slices.ContainsFunc(streams, storedStream.isBeingRestored)
}

func (s storedStream) isBeingRestored() bool {
	description, _ := os.ReadFile(s.file(natsserver.JetStreamMetaFile)) // A description that cannot be read has no mark.
	return strings.Contains(string(description), bus.RestoringFormat)
}

func (s storedStream) name() string            { return filepath.Base(string(s)) }
func (s storedStream) file(name string) string { return filepath.Join(string(s), name) }

// consumers lists the folders of the stream's consumers.
func (s storedStream) consumers() (folders []string) {
	entries, _ := os.ReadDir(s.file("obs")) // A stream may have no such folder.
	for _, entry := range entries {
		folders = append(folders, filepath.Join(s.file("obs"), entry.Name()))
	}
	return folders
}

// checksum is what the server expects beside a stream's description.
func (s storedStream) checksum(description []byte) string {
	key := sha256.Sum256([]byte(s.name()))
	hash, _ := highwayhash.New64(key[:]) // It fails only for a key of another length.
	hash.Write(description)
	return hex.EncodeToString(hash.Sum(nil))
}

// repair makes the stream's description readable, and returns how many bytes the stream reserves.
func (s storedStream) repair(clustered bool, log *slog.Logger) (reserved int64, err error) {
	descriptionFile := s.file(natsserver.JetStreamMetaFile)
	sumFile := s.file(natsserver.JetStreamMetaFileSum)
	description, err := os.ReadFile(descriptionFile)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return 0, err
	}
	sum, _ := os.ReadFile(sumFile) // A checksum that cannot be read does not match.
	var info natsserver.FileStreamInfo
	readable := json.Unmarshal(description, &info) == nil && info.Name == s.name()
	if string(sum) == s.checksum(description) {
		return max(info.MaxBytes, 0), nil
	}
	log.Warn("the description of a stream is damaged, and is made anew; its messages are kept", "stream", s.name())
	if clustered { // The peers know the description, and the server writes it where there is none.
		return 0, errors.Join(os.RemoveAll(descriptionFile), os.RemoveAll(sumFile))
	}
	if !readable {
		info.Created = time.Now().UTC()
	}
	if description, err = s.describe(info); err != nil {
		return 0, err
	}
	if err := os.WriteFile(descriptionFile, description, 0o600); err != nil {
		return 0, err
	}
	return 0, os.WriteFile(sumFile, []byte(s.checksum(description)), 0o600)
}

// describe returns a description without limits, so that nothing expires before the planner has set the real ones. It
// trusts the damaged one only for the stream's age and format.
func (s storedStream) describe(damaged natsserver.FileStreamInfo) ([]byte, error) {
	info := natsserver.FileStreamInfo{Created: damaged.Created}
	for _, config := range bus.StreamConfigs() {
		if config.Name != s.name() {
			continue
		}
		// The client's and the server's types for a stream's settings have only their JSON in common.
		encoded, err := json.Marshal(config)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(encoded, &info.StreamConfig); err != nil {
			return nil, err
		}
	}
	info.Storage = natsserver.FileStorage
	info.Replicas = 1
	info.Metadata = map[string]string{bus.FormatKey: bus.Format}
	if found := damaged.Metadata[bus.FormatKey]; found != "" {
		info.Metadata[bus.FormatKey] = found
	}
	return json.Marshal(info)
}

// repairFolder repairs each stream, before the server starts. It returns how many bytes the streams reserve.
func repairFolder(streams []storedStream, clustered bool, log *slog.Logger) (reserved int64, err error) {
	for _, stream := range streams {
		bytes, err := stream.repair(clustered, log)
		if err != nil {
			return 0, err
		}
		reserved += bytes
		if err := stream.dropIndexIfDamaged(log); err != nil {
			return 0, err
		}
	}
	return reserved, nil
}

// dropUnopened removes those of the consumers' folders that the server could not open, so that the planner can create
// the consumers again. That delivers unfinished commands once more, which is harmless.
func dropUnopened(running *natsserver.Server, folders []string, log *slog.Logger) error {
	info, err := running.Jsz(&natsserver.JSzOptions{Accounts: true, Streams: true, Consumer: true})
	if err != nil {
		return err
	}
	for _, account := range info.AccountDetails {
		for _, stream := range account.Streams {
			for _, folder := range unopened(stream, folders) {
				log.Warn("a consumer's files are damaged, and it is made anew", "stream", stream.Name, "consumer", filepath.Base(folder))
				err = errors.Join(err, os.RemoveAll(folder))
			}
		}
	}
	return err
}

// unopened returns the folders of those of a stream's consumers that the server does not have. Each is STREAM/obs/CONSUMER.
func unopened(stream natsserver.StreamDetail, folders []string) (found []string) {
	for _, folder := range folders {
		if filepath.Base(filepath.Dir(filepath.Dir(folder))) != stream.Name {
			continue
		}
		isThis := func(consumer *natsserver.ConsumerInfo) bool { return consumer.Name == filepath.Base(folder) }
		if !slices.ContainsFunc(stream.Consumer, isThis) {
			found = append(found, folder)
		}
	}
	return found
}
