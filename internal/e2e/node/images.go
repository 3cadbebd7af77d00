//go:build node && linux

package node

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const appPackage = "github.com/sexton-dev/sexton/internal/e2e/node/app"

// Push stores a runnable image in the registry under a name such as
// "shop/web:dev", and returns its digest. The same build has the same digest.
//
// The container prints "build NAME" and stays up until SIGTERM. With the
// argument "once" it prints and exits, as an init container must. A build
// whose name begins with "broken" exits with status 3.
func (n *Node) Push(ctx context.Context, repoTag, build string) (digest string, err error) {
	image, err := n.image(build)
	if err != nil {
		return "", fmt.Errorf("make build %q: %w", build, err)
	}
	if err := n.write(ctx, repoTag, image); err != nil {
		return "", err
	}
	hash, err := image.Digest()
	return hash.String(), err
}

// PushIndex is Push with an index around the image, as buildx makes one. The index also has an attestation of the run,
// so each run gives the same build another digest.
func (n *Node) PushIndex(ctx context.Context, repoTag, build, run string) (digest string, err error) {
	image, err := n.image(build)
	if err != nil {
		return "", fmt.Errorf("make build %q: %w", build, err)
	}
	attestation, err := mutate.Config(empty.Image, v1.Config{Labels: map[string]string{"run": run}})
	if err != nil {
		return "", fmt.Errorf("make the attestation of %q: %w", run, err)
	}
	index := mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: runtime.GOARCH}}},
		mutate.IndexAddendum{Add: attestation, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "unknown", Architecture: "unknown"}}})
	if err := n.write(ctx, repoTag, index); err != nil {
		return "", err
	}
	hash, err := index.Digest()
	return hash.String(), err
}

func (n *Node) write(ctx context.Context, repoTag string, content remote.Taggable) error {
	tag, err := name.NewTag(n.Registry+"/"+repoTag, name.Insecure)
	if err != nil {
		return fmt.Errorf("push %q: %w", repoTag, err)
	}
	direct := &http.Transport{} // the default one obeys proxy variables
	defer direct.CloseIdleConnections()
	if err := remote.Push(tag, content, remote.WithContext(ctx), remote.WithTransport(direct)); err != nil {
		return fmt.Errorf("push %q: %w", repoTag, err)
	}
	return nil
}

func (n *Node) image(build string) (v1.Image, error) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: []string{"/app"}, Env: []string{"BUILD=" + build}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, n.appLayer)
}

// buildAppLayer compiles the program in ./app into the layer that all images share.
func buildAppLayer(ctx context.Context) (v1.Layer, error) {
	path := inState("app")
	build := exec.CommandContext(ctx, "go", "build", "-tags=node", "-buildvcs=false", "-ldflags=-s -w", "-o", path, appPackage)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build %s: %w\n%s", appPackage, err, output)
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}

	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	if err := files.WriteHeader(&tar.Header{Name: "app", Mode: 0o755, Size: int64(len(program))}); err != nil {
		return nil, err
	}
	if _, err := files.Write(program); err != nil {
		return nil, err
	}
	if err := files.Close(); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive.Bytes())), nil
	})
}
