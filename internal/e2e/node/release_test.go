//go:build node && linux

package node_test

import (
	"path/filepath"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func TestReleasedBinariesRefreshAPodOutsideTheCheckout(t *testing.T) {
	dir := t.TempDir()
	sh(t, `make dist VERSION=v0.1.0 PLATFORMS=linux/$(go env GOARCH) DIST="$DIR/archive"
cd "$DIR/archive" && shasum -a 256 -c checksums.txt && tar -xzf sexton_v0.1.0_linux_*.tar.gz && test -s LICENSE`, "DIR="+dir)

	// The files as they are now become a tagged repository. The other modules come from this machine's cache.
	sh(t, `tar -cf "$DIR/source.tar" go.mod go.sum go.work deploy internal proto services
mkdir "$DIR/repository" && cd "$DIR/repository" && tar -xf ../source.tar
git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm release && git tag v0.1.0
export GOPROXY="file://$(go env GOMODCACHE)/cache/download" GOSUMDB=off GOPRIVATE=github.com/sexton-dev GONOPROXY=github.com/sexton-dev
cd "$DIR" && GOMODCACHE="$DIR/modules" GOBIN="$DIR/installed" \
  go install -trimpath -modcacherw github.com/sexton-dev/sexton/services/sexton@v0.1.0`,
		"DIR="+dir,
		"GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+dir+"/repository.insteadOf",
		"GIT_CONFIG_VALUE_0=https://github.com/sexton-dev/sexton",
	)

	for _, way := range []string{"archive", "installed"} {
		t.Run(way, func(t *testing.T) {
			c := client{binary: rig.Binary(filepath.Join(dir, way, "sexton"))}
			c.site, _ = bareSite(t, way)
			t.Chdir(dir)
			if version := c.run("version"); version != "sexton v0.1.0\n" {
				t.Errorf("it is %s", version)
			}
			sexton, err := c.binary.RunOn(t.Context(), dir, machine.Cluster.Kubeconfig, nil)
			c.must(err)
			defer sexton.Kill()
			c.env = sexton.ClientEnv()
			web := c.deploy(rig.App{Name: "web", Refresh: "auto"})
			c.run("notify", "--wait", c.push(web, "v2"))
			c.awaitPrinted("v2", web)
		})
	}
}
