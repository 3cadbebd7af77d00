package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// What processes use is read from Linux.

// cpuOf returns the processor time that some running processes have used.
func cpuOf(processIDs ...int) (total time.Duration, err error) {
	for _, id := range processIDs {
		clock := int32(^id<<3 | 2) // This is how clock_getcpuclockid makes the id of a process's clock.
		var used unix.Timespec
		if err := unix.ClockGettime(clock, &used); err != nil {
			return 0, fmt.Errorf("the processor time of process %d: %w", id, err)
		}
		total += time.Duration(used.Nano())
	}
	return total, nil
}

// cpuDuring returns the processor time that some processes use while work runs.
func cpuDuring(processIDs []int, work func() error) (time.Duration, error) {
	before, err := cpuOf(processIDs...)
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := cpuOf(processIDs...)
	return after - before, err
}

// busyDuring returns the share of all cores that the machine uses while work runs.
func busyDuring(work func() error) (float64, error) {
	upBefore, idleBefore, err := uptime()
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	up, idle, err := uptime()
	return 1 - (idle-idleBefore)/(up-upBefore)/float64(runtime.NumCPU()), err
}

// uptime returns for how many seconds the machine has been up, and for how many its cores have been idle in all.
func uptime() (up, idle float64, err error) {
	text, err := os.ReadFile("/proc/uptime")
	if err == nil {
		_, err = fmt.Sscan(string(text), &up, &idle)
	}
	return up, idle, err
}

// sextonCPU is cpuDuring for one Sexton. A build with the tag profile also profiles that time.
func sextonCPU(sexton *rig.Process, work func() error) (time.Duration, error) {
	defer profile(sexton)()
	return cpuDuring([]int{sexton.Handle().Pid}, work)
}

// profile has a build with the tag profile record a profile, until the function that it returns is called.
func profile(sexton *rig.Process) (stop func()) {
	sexton.Signal(syscall.SIGUSR1)
	return func() {
		sexton.Signal(syscall.SIGUSR2)
		time.Sleep(500 * time.Millisecond) // It has to write its files before it is killed.
	}
}

// awaitQuiet waits until some processes have used under a tenth of a core for half a second.
func (b *bench) awaitQuiet(processIDs ...int) error {
	const look = 500 * time.Millisecond
	for b.ctx.Err() == nil {
		used, err := cpuDuring(processIDs, func() error {
			time.Sleep(look)
			return nil
		})
		if err != nil || used < look/10 {
			return err
		}
	}
	return b.ctx.Err()
}

// peakMB returns the most memory that a process has had resident.
func peakMB(process *rig.Process) (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Handle().Pid))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(peak, &kibibytes)
	return kibibytes * 1024 / 1e6, err
}
