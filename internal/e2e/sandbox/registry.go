package sandbox

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// A Build travels in these labels of the image's config.
const (
	buildLabel      = "sandbox.sexton.dev/build"
	neverReadyLabel = "sandbox.sexton.dev/never-ready"
)

// Build is the content of an image. Equal builds have equal digests.
type Build struct {
	// Name tells builds apart, such as "v2".
	Name string
	// NeverReady makes a container that runs but never becomes ready.
	NeverReady bool
}

// Registry is an image registry in this process. It serves plain HTTP on
// loopback, asks for no credentials and keeps its images in memory.
//
// It also stands in for every other registry, so that the sandbox never
// contacts one. An image on another host is kept under its normalised name,
// with the colon before a port turned into an underscore:
//
//	app               HOST/docker.io/library/app:latest
//	host:5000/app:v1  HOST/host_5000/app:v1
type Registry struct {
	// Host is the registry's part of an image name, such as "127.0.0.1:41234".
	Host string

	server    *http.Server
	pager     *tagPager
	transport *http.Transport
}

// StartRegistry serves an empty registry on a free port.
func StartRegistry() (*Registry, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the registry: %w", err)
	}
	quiet := log.New(io.Discard, "", 0)
	r := RegistryAt(listener.Addr().String())
	r.pager = &tagPager{registry: registry.New(registry.Logger(quiet)), lists: map[string]int{}}
	r.server = &http.Server{
		Handler:           r.pager,
		ErrorLog:          quiet,
		ReadHeaderTimeout: time.Minute,
	}
	go func() { _ = r.server.Serve(listener) }() // returns when Stop closes the server
	return r, nil
}

// RegistryAt returns a registry that another process serves, for pushing to it.
func RegistryAt(host string) *Registry {
	return &Registry{Host: host, transport: &http.Transport{MaxIdleConnsPerHost: podWorkers}}
}

// Stop closes the registry and its connections.
func (r *Registry) Stop() {
	_ = r.server.Close() // an error here leaves nothing to undo
	r.transport.CloseIdleConnections()
}

// Push stores build under a name on this registry, such as "shop/web:dev", and
// returns its digest. A name that starts with a host is passed to PushAs.
func (r *Registry) Push(ctx context.Context, repoTag string, build Build) (digest string, err error) {
	first, _, hasSlash := strings.Cut(repoTag, "/")
	if hasSlash && (first == "localhost" || strings.ContainsAny(first, ".:")) {
		return r.PushAs(ctx, repoTag, build)
	}
	return r.PushAs(ctx, r.Host+"/"+repoTag, build)
}

// PushAs stores build where the simulated node will look for image, a name as a
// pod would spell it, and returns its digest. It contacts only this registry.
func (r *Registry) PushAs(ctx context.Context, image string, build Build) (string, error) {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return "", fmt.Errorf("push %q: %w", image, err)
	}
	location, err := r.locate(named)
	if err != nil {
		return "", fmt.Errorf("push %q: %w", image, err)
	}
	content, digest, err := build.image()
	if err != nil {
		return "", err
	}
	if err := remote.Write(location, content, remote.WithContext(ctx), remote.WithTransport(r.transport)); err != nil {
		return "", fmt.Errorf("push %q: %w", image, err)
	}
	return digest, nil
}

// fetch reads an image back through the registry protocol.
func (r *Registry) fetch(ctx context.Context, image reference.Named) (digest string, build Build, err error) {
	location, err := r.locate(image)
	if err != nil {
		return "", Build{}, err
	}
	manifest, err := remote.Get(location, remote.WithContext(ctx), remote.WithTransport(r.transport),
		// The node does its own retrying.
		remote.WithRetryPredicate(func(error) bool { return false }))
	if err != nil {
		return "", Build{}, err
	}
	content, err := manifest.Image()
	if err != nil {
		return "", Build{}, err
	}
	config, err := content.ConfigFile()
	if err != nil {
		return "", Build{}, err
	}
	labels := config.Config.Labels
	return manifest.Digest.String(), Build{Name: labels[buildLabel], NeverReady: labels[neverReadyLabel] == "true"}, nil
}

var hostToPath = strings.NewReplacer(":", "_", "[", "", "]", "")

// locate returns the place of a normalised image name in this registry.
func (r *Registry) locate(image reference.Named) (name.Reference, error) {
	host, rest, _ := strings.Cut(image.String(), "/")
	if host != r.Host {
		rest = hostToPath.Replace(strings.ToLower(host)) + "/" + rest
	}
	return name.ParseReference(r.Host+"/"+rest, name.Insecure)
}

// image returns the build as an image with a config and no layers.
func (b Build) image() (image v1.Image, digest string, err error) {
	image, err = mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: "amd64",
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{Labels: map[string]string{
			buildLabel:      b.Name,
			neverReadyLabel: strconv.FormatBool(b.NeverReady),
		}},
	})
	if err != nil {
		return nil, "", fmt.Errorf("make build %q: %w", b.Name, err)
	}
	hash, err := image.Digest()
	if err != nil {
		return nil, "", fmt.Errorf("make build %q: %w", b.Name, err)
	}
	return image, hash.String(), nil
}
