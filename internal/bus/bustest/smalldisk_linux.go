package bustest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// SmallDisk is a tmpfs that fills up as any disk does. It is mounted in a user and a mount namespace, which needs no root.
type SmallDisk struct {
	// Dir is its top folder, which every process of this user can reach.
	Dir string
}

// NewSmallDisk returns one that lasts as long as the test.
func NewSmallDisk(t *testing.T, mebibytes int) SmallDisk {
	t.Helper()
	point := t.TempDir()
	script := fmt.Sprintf(`mount -t tmpfs -o size=%dm disk "$0" && echo && read -r end`, mebibytes)
	holder := exec.CommandContext(t.Context(), "sh", "-c", script, point)
	holder.Stderr = os.Stderr
	holder.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	holder.Cancel = nil // The disk must outlast what the test stops in its clean-up.
	input, noInput := holder.StdinPipe()
	output, noOutput := holder.StdoutPipe()
	err := errors.Join(noInput, noOutput, holder.Start())
	if err == nil {
		t.Cleanup(func() {
			_ = input.Close() // The holder ends with its input, and the disk with the holder.
			_ = holder.Wait()
		})
		_, err = output.Read(make([]byte, 1))
	}
	if err != nil {
		t.Fatalf("mounting a small disk, for which this user must be allowed to create user namespaces: %v", err)
	}
	return SmallDisk{Dir: fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, point)}
}

// Fill takes all the room that is left, but for some bytes.
func (d SmallDisk) Fill(t *testing.T, but int64) {
	t.Helper()
	file, err := os.Create(filepath.Join(d.Dir, "filler"))
	if err != nil {
		t.Fatal(err)
	}
	var size int64
	for chunk := make([]byte, 1<<20); err == nil; {
		var written int
		written, err = file.Write(chunk)
		size += int64(written)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	if err := errors.Join(file.Truncate(max(0, size-but)), file.Close()); err != nil {
		t.Fatal(err)
	}
}

// Free gives back what Fill took.
func (d SmallDisk) Free(t *testing.T) {
	t.Helper()
	if err := os.Remove(filepath.Join(d.Dir, "filler")); err != nil {
		t.Fatal(err)
	}
}
