package backup

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"time"

	"github.com/nats-io/nuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/version"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Write writes a backup of a bus that may be in use. After an error, what it has written has no manifest.
func Write(ctx context.Context, b *bus.Bus, w io.Writer) error {
	out := writer{archive: zip.NewWriter(w), manifest: Manifest{
		Format: format,
		Time:   time.Now().UTC(),
		Sexton: version.String(),
		NATS:   b.ServerVersion(),
		SHA256: map[string]string{},
	}}
	for _, stream := range bus.BackedUp() {
		var snapshot bus.Snapshot
		// A snapshot is compressed already.
		err := out.add(snapshotName(stream), zip.Store, func(part io.Writer) (err error) {
			snapshot, err = b.Snapshot(ctx, stream, part)
			return err
		})
		if err == nil && snapshot.NeedsTail() {
			err = out.add(tailName(stream), zip.Store, func(part io.Writer) error { return b.Tail(ctx, snapshot, part) })
		}
		if err != nil {
			return err
		}
		snapshot.State.Deleted = nil // An older server lists every deleted sequence here, which is long and of no use.
		out.manifest.Streams = append(out.manifest.Streams, snapshot)
	}
	err := out.add(manifestName, zip.Deflate, func(part io.Writer) error {
		encoder := json.NewEncoder(part)
		encoder.SetIndent("", "  ")
		return encoder.Encode(out.manifest)
	})
	if err != nil {
		return err
	}
	return out.archive.Close()
}

type writer struct {
	archive  *zip.Writer
	manifest Manifest
}

// add has fill write one part of the archive, and notes the part's checksum in the manifest.
func (w *writer) add(name string, method uint16, fill func(io.Writer) error) error {
	header := &zip.FileHeader{Name: name, Method: method, Modified: w.manifest.Time}
	header.SetMode(0o600)
	part, err := w.archive.CreateHeader(header)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := fill(io.MultiWriter(part, hash)); err != nil {
		return err
	}
	w.manifest.SHA256[name] = hex.EncodeToString(hash.Sum(nil))
	return nil
}

// Entry returns the ledger's entry for a backup that has been taken. It tells who has a copy of every cluster's data.
func Entry(actor, note string) *pb.Entry {
	return &pb.Entry{
		Id:      ledger.ID(nuid.Next()),
		Time:    timestamppb.Now(),
		Action:  ledger.Backup,
		Target:  &pb.Ref{},
		Result:  ledger.Done,
		Reason:  ledger.Requested,
		Actor:   actor,
		Note:    note,
		Message: ledger.Who(actor) + " took a backup" + ledger.Because(note),
	}
}
