package bus

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// roomToRestart is what the disk must take before the embedded server is started again.
const roomToRestart = 1 << 20

// disk is the file system that holds a data folder, in bytes.
type disk struct {
	total, free int64
}

func diskOf(dir string) (disk, error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil {
		return disk{}, fmt.Errorf("measuring the disk of the data folder: %w", err)
	}
	if stat.Blocks == 0 { // Some file systems tell no size. NATS makes the same guess then.
		return disk{total: 1 << 40, free: 1 << 40}, nil
	}
	return disk{total: int64(stat.Blocks * uint64(stat.Bsize)), free: int64(stat.Bavail * uint64(stat.Bsize))}, nil
}

// usable leaves a tenth of some bytes to indexes, staged batches and messages that await their removal.
func usable(bytes int64) int64 { return bytes / 10 * 9 }

// folderSize leaves out the files that go while it counts.
func folderSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}

// tryDisk returns nil if a folder takes writes. It makes one, since quotas and failing devices do not show as a lack of room.
func tryDisk(dir string) error {
	if found, err := diskOf(dir); err == nil && found.free < roomToRestart {
		return syscall.ENOSPC
	}
	path := filepath.Join(dir, "write-test")
	file, err := os.Create(path)
	if err == nil {
		if _, err = file.Write(make([]byte, roomToRestart)); err == nil {
			err = file.Sync()
		}
		_, _ = file.Close(), os.Remove(path) // The next attempt replaces a file that stays.
	}
	if cause, ok := errors.AsType[syscall.Errno](err); ok {
		return cause
	}
	return err
}

// diskTrouble says why a data folder takes no writes, and what ends that.
func diskTrouble(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("the disk of the bus's data folder is full (%w); free at least %s on it, or enlarge it", err, Size(roomToRestart))
	}
	return fmt.Errorf("the bus cannot write to its data folder (%w); repair the disk, or the folder's permissions", err)
}

// Size spells a number of bytes for people.
func Size(bytes int64) string {
	switch {
	case bytes >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	case bytes >= 1<<20:
		return fmt.Sprintf("%.0f MiB", float64(bytes)/(1<<20))
	default:
		return fmt.Sprintf("%d KiB", bytes>>10)
	}
}
