package rig

import "golang.org/x/sys/unix"

// CanFillDisks reports whether FillDisk works on this system.
const CanFillDisks = true

// FillDisk has every write of the node to a file fail, until it is started again. The kernel's error is that of a file
// which is too large, and not that of a full disk.
func (n *NATSNode) FillDisk() error {
	return unix.Prlimit(n.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{}, nil)
}
