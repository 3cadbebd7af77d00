// Package backup copies a running bus into one file, and loads such a file into an empty bus.
//
// The file is a ZIP archive. It holds JetStream's own snapshot of each stream that cannot be rebuilt, the records that the
// state took while its snapshot was being made, and last a manifest with each part's SHA-256. It is not encrypted.
//
// A bus that has been restored holds every write until an operator resumes. One whose restore did not finish runs nothing.
package backup

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
)

const (
	// format is the version of the file's layout.
	format       = 1
	manifestName = "manifest.json"
	maxManifest  = 1 << 20
)

// ErrDamaged means that a file is not whole, or is no backup at all.
var ErrDamaged = errors.New("it is cut short, damaged, or not a file of `sexton backup`")

// Manifest says what a backup holds.
type Manifest struct {
	Format int `json:"format"`
	// Time is when the backup began. It has all that was stored before then.
	Time    time.Time      `json:"time"`
	Sexton  string         `json:"sexton"`
	NATS    string         `json:"nats"`
	Streams []bus.Snapshot `json:"streams"`
	// SHA256 holds each other part's checksum, by its name.
	SHA256 map[string]string `json:"sha256"`
}

func snapshotName(stream string) string { return stream + ".snapshot" }

func tailName(stream string) string { return stream + ".tail.jsonl" }

// parts names the parts of the archive that the manifest's streams call for.
func (m Manifest) parts() (names []string) {
	for _, snapshot := range m.Streams {
		names = append(names, snapshotName(snapshot.Config.Name))
		if snapshot.NeedsTail() {
			names = append(names, tailName(snapshot.Config.Name))
		}
	}
	return names
}

// File is a backup that has been found to be whole.
type File struct {
	Manifest
	archive *zip.Reader
}

// Open reads all of a backup, and checks it against its manifest.
func Open(data io.ReaderAt, size int64) (*File, error) {
	archive, err := zip.NewReader(data, size)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrDamaged, err)
	}
	f := &File{archive: archive}
	var manifest []byte
	err = f.read(manifestName, func(part io.Reader) (err error) {
		manifest, err = io.ReadAll(io.LimitReader(part, maxManifest))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrDamaged, err)
	}
	// The format is checked before the error, since a later format's number is read even if its other fields are not.
	err = json.Unmarshal(manifest, &f.Manifest)
	if f.Format > format {
		return nil, fmt.Errorf("it has format %d, and this release reads format %d; use sexton %.40s or later", f.Format, format, f.Sexton)
	}
	if err == nil {
		err = f.verify()
	}
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrDamaged, err)
	}
	return f, nil
}

func (f *File) verify() error {
	isOf := func(snapshot bus.Snapshot, name string) bool { return snapshot.Config.Name == name }
	if f.Format != format || !slices.EqualFunc(f.Streams, bus.BackedUp(), isOf) {
		return errors.New("its manifest does not list Sexton's streams")
	}
	for _, name := range f.parts() {
		hash := sha256.New()
		err := f.read(name, func(part io.Reader) error {
			_, err := io.Copy(hash, part)
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if hex.EncodeToString(hash.Sum(nil)) != f.SHA256[name] {
			return fmt.Errorf("%s does not have the checksum that the manifest gives", name)
		}
	}
	return nil
}

func (f *File) read(name string, use func(io.Reader) error) error {
	part, err := f.archive.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(use(part), part.Close())
}

// sizeOf returns the size of a part, or 0 if the file does not have it.
func (f *File) sizeOf(name string) int64 {
	for _, part := range f.archive.File {
		if part.Name == name {
			return int64(part.UncompressedSize64)
		}
	}
	return 0
}
