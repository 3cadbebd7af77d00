package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/support/atomicfile"
)

const (
	minHashKey  = 16
	hashKeyFile = "hash.key"
	// A key that Sexton makes has madeKeyLength of these characters.
	madeKeyAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
	madeKeyLength   = 26
)

// secretHasher returns nil unless Secrets are watched. A key that is not given is made once, and kept in the data folder.
func (s *settings) secretHasher(log *slog.Logger) (*facts.Hasher, error) {
	switch {
	case !s.watchSecrets || !s.runs(services.Watcher):
		return nil, nil
	case s.hashKey != "":
		return &facts.Hasher{Key: []byte(s.hashKey)}, nil
	case s.ephemeral:
		return &facts.Hasher{Key: []byte(rand.Text())}, nil
	}
	var key []byte
	folder, err := s.dataFolder()
	if err == nil {
		key, err = keptHashKey(filepath.Join(folder, hashKeyFile), log)
	}
	if err != nil {
		return nil, fmt.Errorf("--watch-secrets needs SEXTON_HASH_KEY, or a data folder to keep a key in: %w", err)
	}
	return &facts.Hasher{Key: key}, nil
}

// keptHashKey reads the key at path, and makes one if there is none. It replaces a key that is damaged. That is safe, since
// hashes made with different keys are never compared.
func keptHashKey(path string, log *slog.Logger) ([]byte, error) {
	key, err := readHashKey(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// A link never replaces a file, so watchers that start together end up with one key.
		if err := writeHashKey(path, os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	case err == nil && isDamagedKey(key):
		if err := writeHashKey(path, os.Rename); err != nil {
			return nil, fmt.Errorf("%s is damaged, and replacing it failed: %w", path, err)
		}
		log.Warn("the key of the Secrets' hashes was cut short or zeroed, and has been replaced. That rolls no workload, "+
			"but a Secret that was edited while no watcher ran causes no reload; restart its workloads yourself", "file", path)
	default:
		return key, err
	}
	return readHashKey(path)
}

func readHashKey(path string) ([]byte, error) {
	key, err := os.ReadFile(path)
	return bytes.TrimSpace(key), err
}

// isDamagedKey reports whether a key was cut short or zeroed. A user may have put a key of their own into the file.
func isDamagedKey(key []byte) bool {
	looksMadeBySexton := len(bytes.Trim(key, madeKeyAlphabet)) == 0
	isCutShort := len(key) < minHashKey || looksMadeBySexton && len(key) < madeKeyLength
	return isCutShort || bytes.ContainsRune(key, 0)
}

// writeHashKey makes a new key, and has put give it its name as in atomicfile.Write.
func writeHashKey(path string, put func(draft, path string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	fill := func(draft *os.File) error {
		_, err := draft.WriteString(rand.Text())
		return err
	}
	return atomicfile.Write(path, fill, put)
}
