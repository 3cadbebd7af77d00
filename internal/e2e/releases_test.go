package e2e_test

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
)

// release is a commit whose data this build must open. Add a row for each release that stores something new.
type release struct {
	commit string
	// crdsLack is a field that this build's CRDs have and the release's do not, if there is one.
	crdsLack string
	// neverStores holds the states of a refresh that the release cannot leave in its store, each with the reason.
	neverStores map[refresh.State]string
}

var releases = []release{
	{
		commit:   "33720e70987a8aac2b32981a590c6bb44022f5a5",
		crdsLack: "ExpiryRule.spec.grace",
		neverStores: map[refresh.State]string{
			refresh.Spared: "it does not remember the pods that it left alone, so such a refresh has simply ended",
		},
	},
	{commit: "32e86221a022c502736e9bc5476e8f7a6c7e53c9", crdsLack: "RefreshRule.spec.keys"},
}

// forEachRelease runs a subtest for each release, on a cluster of its own. It takes the place of ownsCluster.
func forEachRelease(t *testing.T, test func(t *testing.T, from release)) {
	t.Helper()
	t.Parallel()
	for _, from := range releases {
		t.Run("from "+from.commit[:7], func(t *testing.T) {
			ownsCluster(t)
			test(t, from)
		})
	}
}

// releaseBuilds holds, for each commit, a function that builds it once for all tests.
var releaseBuilds sync.Map

func (s *scene) binaryOf(from release) rig.Binary {
	s.Helper()
	build, _ := releaseBuilds.LoadOrStore(from.commit, sync.OnceValues(func() (rig.Binary, error) {
		return buildCommit(context.Background(), from.commit, filepath.Join(buildDir, from.commit))
	}))
	binary, err := build.(func() (rig.Binary, error))()
	s.must(err)
	return binary
}

// unpackCommit copies some folders of a commit from the repository's history, or all of it.
func unpackCommit(ctx context.Context, commit, dir string, folders ...string) error {
	var complaint bytes.Buffer
	git := exec.CommandContext(ctx, "git", append([]string{"-C", "../..", "archive", "--format=zip", commit}, folders...)...)
	git.Stderr = &complaint
	archive, err := git.Output()
	if err != nil {
		return fmt.Errorf("this test needs git, and the released commit %s; in a shallow clone, run `git fetch --unshallow`: %w\n%s",
			commit, err, &complaint)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, files)
}

// buildCommit compiles a commit. Go's build cache makes that quick after the first time.
func buildCommit(ctx context.Context, commit, dir string) (rig.Binary, error) {
	if err := unpackCommit(ctx, commit, dir); err != nil {
		return "", err
	}

	// Without -trimpath, the folder's name would be part of the cache's keys.
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-o", "released", "./services/sexton")
	build.Dir = dir
	build.Env = append(os.Environ(), "GOWORK=off", "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the released commit %s: %w\n%s", commit, err, output)
	}
	return rig.Binary(filepath.Join(dir, "released")), nil
}
