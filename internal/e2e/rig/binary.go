package rig

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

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
	build := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/sexton-dev/sexton/services/sexton")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building sexton: %w\n%s", err, output)
	}
	return Binary(path), nil
}

// Command returns a command that sees none of the user's settings, and so neither their cluster nor their Sexton.
func (b Binary) Command(ctx context.Context, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(b), args...)
	cmd.Env = append([]string{
		"HOME=" + os.DevNull,
		"KUBECONFIG=" + os.DevNull,
		"TMPDIR=" + os.TempDir(),
		// Without this, every command of a -race build would take a second longer.
		"GORACE=atexit_sleep_ms=0",
		"HTTP_PROXY=" + refusingProxy(),
		"HTTPS_PROXY=" + refusingProxy(),
		// These are the API server and the Services of the tests with a real node.
		"NO_PROXY=10.200.0.1,10.96.0.0/16",
	}, env...)
	return cmd
}

// refusingProxy returns the URL of a proxy that refuses everything, so that no look-up of a made-up image leaves this
// machine. Go sends nothing for loopback through a proxy.
var refusingProxy = sync.OnceValue(func() string {
	refuse := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }
	return httptest.NewServer(http.HandlerFunc(refuse)).URL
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
	err := cmd.Run()
	if cmd.ProcessState == nil { // It could not be started.
		stderr.WriteString(err.Error())
	}
	return Output{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}
