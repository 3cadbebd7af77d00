// Package livefile keeps a value in step with the file that it is parsed from. While the file is broken or missing the
// former value stays in force, so that a typo stops nothing.
package livefile

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/sexton-dev/sexton/internal/support/backoff"
)

const (
	// readEvery is how often the file is read. Polling also sees a Secret's volume being swapped.
	readEvery = time.Second
	maxSize   = 1 << 20
)

// File is a file and its value. Get and Problem are safe for concurrent use, and the other methods are for one goroutine.
type File[T any] struct {
	path  string
	parse func([]byte) (T, error)

	value   atomic.Pointer[T]
	problem atomic.Pointer[error]
	// inForce is the text of the value, and lastRead what the last read returned.
	inForce, lastRead []byte
}

// Load reads a file for the first time. The errors of parse are logged later on, so they must quote no secret.
func Load[T any](path string, parse func([]byte) (T, error)) (*File[T], error) {
	text, err := read(path)
	if err != nil {
		return nil, err
	}
	f := &File[T]{path: path, parse: parse, lastRead: text}
	if err := f.take(text); err != nil {
		return nil, err
	}
	return f, nil
}

// Get returns the value in force. That of a nil File is the zero value.
func (f *File[T]) Get() (value T) {
	if f == nil {
		return value
	}
	return *f.value.Load()
}

// Problem says why the value in force is not that of the file as it is now. It is nil if nothing is wrong.
func (f *File[T]) Problem() error {
	if problem := f.problem.Load(); problem != nil {
		return *problem
	}
	return nil
}

// Reload reads the file again, and reports whether it has put another value in force.
func (f *File[T]) Reload() (changed bool, err error) {
	text, err := read(f.path)
	// The first half of a file that is being written may be valid, and mean something else than the whole. So a text counts
	// only once two reads in a row have returned it.
	settled := f.lastRead != nil && bytes.Equal(text, f.lastRead)
	f.lastRead = text
	if err == nil && !settled {
		return false, nil
	}
	if err == nil && !bytes.Equal(text, f.inForce) {
		err = f.take(text)
		changed = err == nil
	}
	f.problem.Store(&err)
	return changed, err
}

// Follow reloads the file until ctx ends, and logs each change and each new problem. what names the file's contents,
// such as "tokens".
func (f *File[T]) Follow(ctx context.Context, log *slog.Logger, what string) {
	for backoff.Sleep(ctx, readEvery) {
		before := f.Problem()
		changed, err := f.Reload()
		if changed {
			log.InfoContext(ctx, "read the "+what+" file again")
		} else if err != nil && (before == nil || before.Error() != err.Error()) {
			log.WarnContext(ctx, "the former "+what+" stay in force", "error", err)
		}
	}
}

func (f *File[T]) take(text []byte) error {
	value, err := f.parse(text)
	if err != nil {
		return err
	}
	f.inForce = text
	f.value.Store(&value)
	return nil
}

// read returns nil with any error, and otherwise a text that is not nil, even if it is empty.
func read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxSize {
		return nil, errors.New("it has more than 1 MiB")
	}
	return text, nil
}
