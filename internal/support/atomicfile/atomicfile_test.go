package atomicfile_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/sexton-dev/sexton/internal/support/atomicfile"
)

func TestAFileIsReplacedWholeOrNotAtAll(t *testing.T) {
	for name, c := range map[string]struct {
		fillErr, wantErr error
		put              func(draft, path string) error
		want             string
	}{
		"a rename replaces it":  {put: os.Rename, want: "new"},
		"a link does not":       {put: os.Link, wantErr: fs.ErrExist, want: "old"},
		"nor does a failed one": {put: os.Rename, fillErr: io.ErrShortWrite, wantErr: io.ErrShortWrite, want: "old"},
	} {
		folder := t.TempDir()
		path := filepath.Join(folder, "file")
		if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
			t.Fatal(err)
		}
		fill := func(draft *os.File) error {
			_, err := draft.WriteString("new")
			return errors.Join(err, c.fillErr)
		}
		if err := atomicfile.Write(path, fill, c.put); !errors.Is(err, c.wantErr) {
			t.Errorf("%s: got %v, want %v", name, err, c.wantErr)
		}
		if got, err := os.ReadFile(path); err != nil || string(got) != c.want {
			t.Errorf("%s: the file has %q: %v", name, got, err)
		}
		if files, err := os.ReadDir(folder); err != nil || len(files) != 1 {
			t.Errorf("%s: the folder has %v: %v", name, files, err)
		}
	}
}
