//go:build profile

package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"syscall"
)

// A build with the tag profile records its use of the processor from SIGUSR1 until SIGUSR2, and then its heap. The
// benchmarks send both around what they time. Any other build ignores them.
func init() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		for count := 1; ; count++ {
			if <-signals != syscall.SIGUSR1 {
				continue
			}
			name := filepath.Join(os.TempDir(), fmt.Sprintf("sexton-%d-%d", os.Getpid(), count))
			if err := profileUntil(signals, name); err != nil {
				fmt.Fprintln(os.Stderr, "profiling:", err)
			}
		}
	}()
}

func profileUntil(end <-chan os.Signal, name string) error {
	cpu, cpuErr := os.Create(name + ".cpu.pprof")
	heap, heapErr := os.Create(name + ".heap.pprof")
	if err := errors.Join(cpuErr, heapErr); err != nil {
		return err
	}
	if err := pprof.StartCPUProfile(cpu); err != nil {
		return err
	}
	<-end
	pprof.StopCPUProfile()
	return errors.Join(pprof.WriteHeapProfile(heap), cpu.Close(), heap.Close())
}
