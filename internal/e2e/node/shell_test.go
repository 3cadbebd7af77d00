//go:build node && linux

package node_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/node"
)

const (
	checkout    = "../../.."
	sextonImage = "localhost:5000/sexton:local"
)

// sh runs a shell command in the checkout, with the tests' own Docker engine and no network.
func sh(t *testing.T, command string, env ...string) string {
	t.Helper()
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), "sh", "-ec", command)
	cmd.Dir = checkout
	cmd.Env = slices.Concat(os.Environ(), []string{
		"DOCKER_HOST=" + node.DockerHost,
		"DOCKER_BUILDKIT=0",
		"DOCKER_CONFIG=" + filepath.Join(os.TempDir(), "docker"),
		"GOPROXY=off",
		"NO_PROXY=*",
	}, env)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return strings.TrimSpace(string(output))
}

var imageBuilt bool

// withImage starts a Docker engine for the length of the test. The engine and the node's registry both have Sexton's image.
func withImage(t *testing.T) {
	t.Helper()
	engine, err := node.StartDocker(t.Context())
	t.Cleanup(engine.Stop)
	if err != nil {
		t.Fatal(err)
	}
	if !imageBuilt {
		sh(t, "make image VERSION=v0.0.0-test IMAGE="+sextonImage+" && docker push "+sextonImage)
		imageBuilt = true
	}
}
