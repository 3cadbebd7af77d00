package sandbox

import "syscall"

// childAttributes keeps a terminal's Ctrl-C from reaching the child, and kills
// the child if its parent dies without stopping it.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
