package sandbox

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// The one user of a Gitea. The name has a capital, which shows in Gitea's events but not in the names of images.
const (
	GiteaUser     = "Shop"
	GiteaPassword = "not-a-secret"
)

// giteaConfig takes the folder, the address and its port.
const giteaConfig = `
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = %[1]s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[3]s
ROOT_URL = http://%[2]s/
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

// StartGitea starts a real Gitea in an empty folder, at a host and port of loopback.
func StartGitea(ctx context.Context, dir, address string) (*Process, error) {
	program, err := findTool("gitea", "SEXTON_GITEA_TOOLS", "gitea-"+giteaVersion)
	if err != nil {
		return nil, err
	}
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	config := filepath.Join(dir, "app.ini")
	if err := os.WriteFile(config, fmt.Appendf(nil, giteaConfig, dir, address, port), 0o644); err != nil {
		return nil, err
	}
	for _, args := range [][]string{
		{"migrate"},
		{"admin", "user", "create", "--username", GiteaUser, "--password", GiteaPassword, "--email", "shop@example.com"},
	} {
		cmd := exec.CommandContext(ctx, program, append([]string{"--config", config}, args...)...)
		cmd.Env = environment(dir)
		if output, err := cmd.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("gitea %s: %w\n%s", args[0], err, output)
		}
	}
	server, err := StartProcess(dir, program, "--config", config, "web")
	if err != nil {
		return nil, err
	}
	if err := server.AwaitListening(ctx, "tcp", address); err != nil {
		server.Stop()
		return nil, err
	}
	return server, nil
}
