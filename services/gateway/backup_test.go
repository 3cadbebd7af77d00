package gateway_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/services/gateway"
)

func TestABackupTakesAnAdminOfAllClusters(t *testing.T) {
	file := filepath.Join(t.TempDir(), "tokens.yaml")
	if err := os.WriteFile(file, []byte(tokensYAML), 0o600); err != nil {
		t.Fatal(err)
	}
	s := startGateway(t, &gateway.Gateway{TokensFile: file, Backups: true})
	methods := apiMethods()
	for _, secret := range []string{"ci-secret", "viewer-secret", "staging-secret"} {
		if got := s.call(secret, methods["Backup"], "{}"); !strings.Contains(got, "permission_denied") || strings.Contains(got, `"data"`) {
			t.Errorf("%s got %.200q", secret, got)
		}
	}
	got := s.call("admin-secret", methods["Backup"], `{"reason": "nightly"}`)
	if !strings.Contains(got, `"data"`) || strings.Contains(got, `"error"`) {
		t.Errorf("an admin got %q", got)
	}
	if got := s.call("admin-secret", methods["Log"], "{}"); !strings.Contains(got, "admin took a backup (nightly)") {
		t.Errorf("the ledger has %q", got)
	}
}

func TestAGatewayOnItsOwnGivesNoBackup(t *testing.T) {
	alone, _ := startWithTokens(t)
	got := alone.call("admin-secret", apiMethods()["Backup"], "{}")
	if !strings.Contains(got, "with --nats") || strings.Contains(got, `"data"`) {
		t.Errorf("a gateway on its own answers %.200q", got)
	}
}
