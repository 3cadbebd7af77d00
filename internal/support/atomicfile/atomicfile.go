// Package atomicfile writes a file that is either whole or not there, whatever fails and whenever the machine stops.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Write has fill write a draft beside path, which only its owner may read. Once the draft is on the disk, put gives it
// its name: os.Rename replaces a file that is there, and os.Link fails with fs.ErrExist instead. No draft is left behind.
func Write(path string, fill func(draft *os.File) error, put func(draft, path string) error) error {
	folder := filepath.Dir(path)
	draft, err := os.CreateTemp(folder, "."+filepath.Base(path)+".*")
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err // The draft's random name would only confuse.
	}
	if err != nil {
		return fmt.Errorf("cannot write to %s: %w", folder, err)
	}
	defer func() { _ = os.Remove(draft.Name()) }() // After a rename it is gone already.
	err = fill(draft)
	if err == nil {
		err = draft.Sync()
	}
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	if err := put(draft.Name(), path); err != nil {
		return err
	}
	if opened, err := os.Open(folder); err == nil {
		_ = errors.Join(opened.Sync(), opened.Close()) // Not every system can sync a folder.
	}
	return nil
}
