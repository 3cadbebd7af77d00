package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// Process is a running `sexton run` or `sexton serve`.
type Process struct {
	// Address is where it serves HTTP, and NATS where its embedded bus listens, if it does.
	Address, NATS string
	LogFile       string

	binary    Binary
	env, args []string
	cmd       *exec.Cmd
	exited    chan struct{}
}

var (
	listenLine = regexp.MustCompile(`"msg":"started".*"listen":"([^"]+)"`)
	natsLine   = regexp.MustCompile(`"nats_listen":"([^"]+)"`)
)

const logPattern = "sexton-*.log"

// Launch starts a service on a free port, with its log in dir, and returns once it listens.
func (b Binary) Launch(ctx context.Context, dir string, env []string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(dir, logPattern)
	if err != nil {
		return nil, err
	}
	p := &Process{Address: "127.0.0.1:0", LogFile: log.Name(), binary: b, env: env, args: args}
	return p, errors.Join(log.Close(), p.Start(ctx))
}

// Start starts the process, or starts it again on the same ports. Further arguments apply to this run only.
func (p *Process) Start(ctx context.Context, more ...string) error {
	earlier := len(p.Log())
	log, err := os.OpenFile(p.LogFile, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // the child has its own copy
	args := slices.Concat(p.args, []string{"--listen", p.Address}, more)
	if p.NATS != "" {
		args = append(args, "--nats-listen", p.NATS)
	}
	cmd := p.binary.Command(context.WithoutCancel(ctx), p.env, args...)
	exited := make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	if err := sandbox.StartTied(cmd, func(error) { close(exited) }); err != nil {
		return err
	}
	p.cmd = cmd
	p.exited = exited
	return p.await(ctx, func() error {
		text := p.Log()[earlier:]
		listen := listenLine.FindStringSubmatch(text)
		if listen == nil {
			return errors.New("it has not started")
		}
		if nats := natsLine.FindStringSubmatch(text); nats != nil {
			p.NATS = nats[1]
		}
		p.Address = listen[1]
		return nil
	})
}

// AwaitReady waits for /readyz.
func (p *Process) AwaitReady(ctx context.Context) error {
	return p.await(ctx, func() error {
		status, body, err := p.Request(ctx, http.MethodGet, "/readyz", nil, "")
		if err == nil && status != http.StatusOK {
			return errors.New(body)
		}
		return err
	})
}

// await is Eventually, but it gives up as soon as the process exits, and adds the process's log to its error.
func (p *Process) await(ctx context.Context, check func() error) error {
	var problem error
	err := Eventually(ctx, func() error {
		if p.Exited() {
			problem = errors.New("it exited")
			return nil
		}
		return check()
	})
	if err = errors.Join(err, problem); err != nil {
		return fmt.Errorf("sexton %s: %w\n%s", strings.Join(p.args, " "), err, p.Log())
	}
	return nil
}

// Request sends one HTTP request to the process.
func (p *Process) Request(ctx context.Context, method, path string, header http.Header, body string) (int, string, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+p.Address+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	request.Close = true // A connection that was kept open would not outlast a restart.
	if header != nil {
		request.Header = header
		request.Host = header.Get("Host")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	answer, err := io.ReadAll(response.Body)
	return response.StatusCode, string(answer), errors.Join(err, response.Body.Close())
}

// ClientEnv is the environment in which client commands talk to this process.
func (p *Process) ClientEnv() []string {
	return append(slices.Clone(p.env), "SEXTON_SERVER=http://"+p.Address)
}

// Client runs a client command against this process.
func (p *Process) Client(ctx context.Context, args ...string) Output {
	return p.binary.Run(ctx, p.ClientEnv(), args...)
}

// Log returns what the process has logged, in all its runs.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.LogFile) // an unreadable log is an empty one
	return string(text)
}

// Handle returns the present run's process, which another goroutine may signal.
func (p *Process) Handle() *os.Process { return p.cmd.Process }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill is kill -9.
func (p *Process) Kill() {
	if p.cmd != nil {
		p.Signal(syscall.SIGKILL)
		<-p.exited
	}
}

// Drain sends SIGTERM, and returns the exit status.
func (p *Process) Drain() int {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// CPU returns the processor time that a process has used, once it has ended.
func (p *Process) CPU() time.Duration {
	<-p.exited
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}
