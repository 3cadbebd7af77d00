//go:build node && linux

package node

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

const (
	giteaHost = "localhost:3000"
	// The user's name has a capital, which shows in Gitea's events but not in the names of images.
	giteaUser     = "Shop"
	giteaPassword = "not-a-secret"

	giteaConfig = `
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = ` + stateDir + `/gitea
[server]
HTTP_ADDR = 127.0.0.1
ROOT_URL = http://` + giteaHost + `/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[indexer]
ISSUE_INDEXER_TYPE = db
[webhook]
ALLOWED_HOST_LIST = loopback
`
)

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
	program, err := sandbox.Gitea()
	if err != nil {
		return nil, err
	}
	dir := inState("gitea")
	config := filepath.Join(dir, "app.ini")
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	if err := os.WriteFile(config, []byte(giteaConfig), 0o644); err != nil {
		return nil, err
	}
	for _, args := range [][]string{
		{"migrate"},
		{"admin", "user", "create", "--username", giteaUser, "--password", giteaPassword, "--email", "shop@example.com"},
	} {
		cmd := exec.CommandContext(ctx, program, append([]string{"--config", config}, args...)...)
		cmd.Env = []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}
		if output, err := cmd.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("gitea %s: %w\n%s", args[0], err, output)
		}
	}
	server, err := startServer(ctx, "tcp", giteaHost, program, "--config", config, "web")
	if err != nil {
		server.Stop()
		return nil, err
	}
	prefix := giteaHost + "/" + strings.ToLower(giteaUser) + "/"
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
	request.SetBasicAuth(giteaUser, giteaPassword)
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
	login := &authn.Basic{Username: giteaUser, Password: giteaPassword}
	return remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithTransport(g.direct), remote.WithAuth(login))
}
