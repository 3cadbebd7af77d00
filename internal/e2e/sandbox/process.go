package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	pollInterval = 50 * time.Millisecond
	// checkTimeout keeps one hung request from using up the whole wait.
	checkTimeout = 5 * time.Second
	// awaitTimeout ends a wait whose context has no deadline.
	awaitTimeout = 2 * time.Minute
	logTailLines = 20
)

// Process is a server that runs in the background, in its own process group.
type Process struct {
	name    string
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
	exitErr error // set before exited is closed
}

// StartProcess runs the program at path, with dir as its working folder and
// its home. Its output replaces the file NAME.log there.
func StartProcess(dir, path string, args ...string) (*Process, error) {
	name := filepath.Base(path)
	p := &Process{name: name, logPath: filepath.Join(dir, name+".log"), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	defer func() { _ = log.Close() }() // the child has its own copy

	p.cmd = exec.CommandContext(context.Background(), path, args...)
	p.cmd.Dir = dir
	p.cmd.Env = environment(dir)
	p.cmd.Stdout, p.cmd.Stderr = log, log
	err = StartTied(p.cmd, func(exitErr error) {
		p.exitErr = exitErr
		close(p.exited)
	})
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return p, nil
}

// StartTied starts cmd in its own process group, so that it dies with this
// process and not with a terminal's Ctrl-C. It calls exited when cmd ends.
func StartTied(cmd *exec.Cmd, exited func(error)) error {
	cmd.SysProcAttr = childAttributes()
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the thread that started the
		// child ends, so that thread has to last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			exited(cmd.Wait())
		}
	}()
	return <-started
}

// environment is built from nothing, so that KUBECONFIG, ETCD_*, proxy settings
// and the like cannot point a child at something outside the sandbox.
func environment(home string) []string {
	return []string{
		"HOME=" + home,
		"PATH=" + os.Getenv("PATH"),
		"GOGC=" + os.Getenv("GOGC"),
		"GOMAXPROCS=" + os.Getenv("SEXTON_TOOL_PROCS"),
		// etcd 3.4 starts on arm64 only with this.
		"ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH,
	}
}

// Await polls check until it returns nil. It gives up when the process exits,
// when ctx ends or after two minutes, with an error that shows the end of the log.
func (p *Process) Await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		checkCtx, cancelCheck := context.WithTimeout(ctx, checkTimeout)
		err := check(checkCtx)
		cancelCheck()
		if err == nil {
			return p.checkRunning()
		}
		select {
		case <-p.exited:
			return p.checkRunning()
		case <-ctx.Done():
			return p.failure(fmt.Errorf("did not come up: %w (last check: %w)", ctx.Err(), err))
		case <-ticker.C:
		}
	}
}

// AwaitListening is Await for a connection to an address.
func (p *Process) AwaitListening(ctx context.Context, network, address string) error {
	return p.Await(ctx, func(ctx context.Context) error {
		connection, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

// Stop kills the process and its group, and waits for it. Its state is
// throwaway, so a graceful shutdown would only cost time. Stop does nothing if
// p is nil or has exited.
func (p *Process) Stop() {
	if p == nil || !p.running() {
		return
	}
	_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // fails only if it has just exited
	<-p.exited
}

func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *Process) checkRunning() error {
	switch {
	case p.running():
		return nil
	case p.exitErr == nil:
		return p.failure(errors.New("exited"))
	default:
		return p.failure(fmt.Errorf("exited: %w", p.exitErr))
	}
}

func (p *Process) failure(err error) error {
	return fmt.Errorf("%s %w\nthe end of %s:\n%s", p.name, err, p.logPath, p.LogTail())
}

// lostItsPort reports whether the process exited because its port was taken.
func (p *Process) lostItsPort() bool {
	return p != nil && !p.running() && strings.Contains(p.LogTail(), syscall.EADDRINUSE.Error())
}

// LogTail returns the last lines that the process wrote.
func (p *Process) LogTail() string {
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-logTailLines):], "\n")
}
