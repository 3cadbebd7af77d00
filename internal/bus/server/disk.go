package server

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/sexton-dev/sexton/internal/bus"
)

// roomToRestart is how many bytes the disk must take before the server is started again.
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

// folderSize adds up the sizes of the files in a folder. It leaves out those that are deleted while it counts.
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

// tryDisk returns nil if a folder takes writes. It writes a file, since a quota or a failing device does not show as a
// lack of room.
func tryDisk(dir string) error {
	if found, err := diskOf(dir); err == nil && found.free < roomToRestart {
		return syscall.ENOSPC
	}
	err := writeAndRemove(filepath.Join(dir, "write-test"))
	if cause, ok := errors.AsType[syscall.Errno](err); ok {
		return cause
	}
	return err
}

func writeAndRemove(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() {
		// If the file stays, the next try replaces it.
		_ = file.Close()
		_ = os.Remove(path)
	}()
	if _, err := file.Write(make([]byte, roomToRestart)); err != nil {
		return err
	}
	return file.Sync()
}

// diskTrouble says why a data folder takes no writes, and what ends that.
func diskTrouble(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("the disk of the bus's data folder is full (%w); free at least %s on it, or enlarge it",
			err, bus.Size(roomToRestart))
	}
	return fmt.Errorf("the bus cannot write to its data folder (%w); repair the disk, or the folder's permissions", err)
}

// Storage returns how many bytes the data folder holds, and how many it can with the room that the disk has left.
func (s *Server) Storage() (stored, limit float64) {
	held := folderSize(s.options.DataDir)
	most := s.running.Load().limit
	if size, err := diskOf(s.options.DataDir); err == nil {
		most = min(most, held+size.free)
	}
	return float64(held), float64(most)
}

// Room returns how many bytes the streams can have. It has a floor, since the disk may be full for only a moment.
func (s *Server) Room() int64 {
	_, limit := s.Storage()
	floor := min(bus.LeastStorage, s.running.Load().limit)
	return max(bus.Usable(int64(limit)), floor)
}

// Sync returns once all that the server has stored is on the disk. It has work to do only with Options.Unsynced.
func (s *Server) Sync() error {
	if !s.options.Unsynced {
		return nil
	}
	folder := filepath.Join(s.options.DataDir, natsserver.JetStreamStoreDir)
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		var file *os.File
		if err == nil {
			file, err = os.Open(path)
		}
		if errors.Is(err, fs.ErrNotExist) { // The server has removed it meanwhile.
			return nil
		}
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil && !entry.IsDir() { // Not every system can sync a folder.
			return fmt.Errorf("syncing the data folder: %w", err)
		}
		return nil
	})
}
