//go:build !linux

package rig

import "errors"

// CanFillDisks reports whether FillDisk works on this system.
const CanFillDisks = false

// FillDisk needs Linux.
func (*NATSNode) FillDisk() error { return errors.ErrUnsupported }
