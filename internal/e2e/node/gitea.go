//go:build node && linux

package node

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

const giteaHost = "localhost:3000"

// Gitea is a real Gitea with one user, whose images anyone may pull.
type Gitea struct {
	*sandbox.Process
	// Prefix is what the names of the user's images begin with.
	Prefix string

	node   *Node
	direct *http.Transport // the default one obeys proxy variables
}

// StartGitea starts an empty Gitea. Only one can run at a time.
func (n *Node) StartGitea(ctx context.Context) (*Gitea, error) {
	dir := inState("gitea")
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	server, err := sandbox.StartGitea(ctx, dir, giteaHost)
	if err != nil {
		return nil, err
	}
	prefix := giteaHost + "/" + strings.ToLower(sandbox.GiteaUser) + "/"
	return &Gitea{Process: server, Prefix: prefix, node: n, direct: &http.Transport{DisableKeepAlives: true}}, nil
}

// AddWebhook has Gitea send the user's package events to a URL, signed with a secret.
func (g *Gitea) AddWebhook(ctx context.Context, url, secret string) error {
	hook := fmt.Appendf(nil, `{"type": "gitea", "active": true, "events": ["package"],
		"config": {"url": %q, "secret": %q, "content_type": "json"}}`, url, secret)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+giteaHost+"/api/v1/user/hooks", bytes.NewReader(hook))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth(sandbox.GiteaUser, sandbox.GiteaPassword)
	response, err := g.direct.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusCreated {
		answer, _ := io.ReadAll(response.Body) // it only adds to the error
		return fmt.Errorf("add a webhook: %s: %s", response.Status, answer)
	}
	return nil
}

// Push is Node.Push for a whole name that begins with Prefix. As buildx does, it puts an index around the image.
func (g *Gitea) Push(ctx context.Context, image, build string) error {
	tag, err := name.NewTag(image, name.Insecure)
	if err != nil {
		return err
	}
	content, err := g.node.image(build)
	if err != nil {
		return err
	}
	config, err := content.ConfigFile()
	if err != nil {
		return err
	}
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: content, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	login := &authn.Basic{Username: sandbox.GiteaUser, Password: sandbox.GiteaPassword}
	return remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithTransport(g.direct), remote.WithAuth(login))
}
