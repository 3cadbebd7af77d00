//go:build !linux

package sandbox

import "syscall"

// childAttributes keeps a terminal's Ctrl-C from reaching the child.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
