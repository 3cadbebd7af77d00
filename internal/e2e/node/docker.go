//go:build node && linux

package node

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// DockerHost is where the engine of StartDocker listens.
const DockerHost = "unix://" + dockerSocket

const dockerSocket = stateDir + "/docker.sock"

// StartDocker starts an engine with no network.
func StartDocker(ctx context.Context) (*sandbox.Process, error) {
	return startServer(ctx, "unix", dockerSocket, "dockerd", "--config-file=docker.json")
}

// Build runs `docker build -t image`. The kubelet runs on containerd and not on that engine, so the same build is first
// put on the node, which on minikube's own engine would take no further step.
func (n *Node) Build(ctx context.Context, image, build string) error {
	tag, err := name.NewTag(image)
	if err != nil {
		return err
	}
	content, err := n.image(build)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "build-")
	if err != nil {
		return err
	}
	archive := filepath.Join(dir, "image.tar")
	if err := tarball.WriteToFile(archive, tag, content); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "Dockerfile"), []byte("FROM scratch\nCOPY image.tar /\n"), 0o644); err != nil {
		return err
	}
	for _, line := range []string{
		"ctr --address " + containerdSocket + " --namespace k8s.io images import " + archive,
		"docker build --tag " + image + " " + dir,
	} {
		words := strings.Fields(line)
		cmd := exec.CommandContext(ctx, words[0], words[1:]...)
		cmd.Env = []string{"DOCKER_HOST=" + DockerHost, "DOCKER_BUILDKIT=0", "DOCKER_CONFIG=" + dir}
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", line, err, output)
		}
	}
	return nil
}
