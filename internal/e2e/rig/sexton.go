// Package rig runs the sexton binary against a sandbox cluster, as a user would. The tests, `make demo` and
// `make sandbox` share it.
package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// Patience is how long anything is waited for. It only decides how soon a broken build fails.
const Patience = 90 * time.Second

// Binary is the path of a sexton binary.
type Binary string

// Build compiles sexton into a folder, unless SEXTON_BINARY names the binary to test.
func Build(ctx context.Context, dir string) (Binary, error) {
	if given := os.Getenv("SEXTON_BINARY"); given != "" {
		if !filepath.IsAbs(given) {
			return "", fmt.Errorf("SEXTON_BINARY must be an absolute path, since each package's tests run in its own folder: %s", given)
		}
		path, err := exec.LookPath(given)
		return Binary(path), err
	}
	path := filepath.Join(dir, "sexton")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/sexton-dev/sexton/services/sexton").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building sexton: %w\n%s", err, output)
	}
	return Binary(path), nil
}

// Command returns a command that sees none of the user's settings, and so neither their cluster nor their Sexton.
func (b Binary) Command(ctx context.Context, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(b), args...)
	cmd.Env = append([]string{
		"HOME=" + os.DevNull, "KUBECONFIG=" + os.DevNull, "TMPDIR=" + os.TempDir(),
		"GORACE=atexit_sleep_ms=0",                                                                // or every command of a -race build would take a second longer
		"HTTP_PROXY=" + deadEnd(), "HTTPS_PROXY=" + deadEnd(), "NO_PROXY=10.200.0.1,10.96.0.0/16", // the API server and the Services of the tests with a real node
	}, env...)
	return cmd
}

// deadEnd is a proxy that refuses everything, so that no look-up of a made-up image leaves this machine. Go sends
// nothing for loopback through a proxy.
var deadEnd = sync.OnceValue(func() string {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })).URL
})

// Output is what a finished command printed, and its exit status.
type Output struct {
	Stdout, Stderr string
	Status         int
}

func (o Output) String() string {
	return fmt.Sprintf("exit status %d\n%s%s", o.Status, o.Stdout, o.Stderr)
}

// Run runs a command to its end. One that cannot be started, or outlasts Patience, has status -1.
func (b Binary) Run(ctx context.Context, env []string, args ...string) Output {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := b.Command(ctx, env, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		stderr.WriteString(err.Error())
	}
	return Output{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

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
	cmd, exited := p.binary.Command(context.WithoutCancel(ctx), p.env, args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	if err := sandbox.StartTied(cmd, func(error) { close(exited) }); err != nil {
		return err
	}
	p.cmd, p.exited = cmd, exited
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

func (p *Process) await(ctx context.Context, check func() error) error {
	var problem error
	err := Eventually(ctx, func() error {
		select {
		case <-p.exited:
			problem = errors.New("it exited")
			return nil
		default:
			return check()
		}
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
	if request.Close = true; header != nil { // a kept connection would not outlast a restart
		request.Header, request.Host = header, header.Get("Host")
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

// Eventually calls check until it returns nil, or else returns its last complaint.
func Eventually(ctx context.Context, check func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, Patience, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	if err != nil {
		return errors.Join(last, err)
	}
	return nil
}

// CPU returns the processor time that a process has used, once it has ended.
func (p *Process) CPU() time.Duration {
	<-p.exited
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}
