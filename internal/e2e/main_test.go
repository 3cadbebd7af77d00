// These tests run the sexton binary against a real control plane and a real JetStream. The node is simulated. What
// Sexton wrote is taken from the API server's audit log, not from its own ledger.
//
// Each test has its own namespace, images and Sexton. Its first line says whether it can share a cluster with other
// tests: see needs_test.go. All tests run in parallel, on clusters from a pool.
package e2e_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

var (
	pool   *rig.Pool
	serial atomic.Int32
	// buildDir holds the binaries that the tests build, until all tests have ended.
	buildDir string
)

// mostClusters bounds the default of -parallel, since each test that runs may have a control plane.
const mostClusters = 8

func TestMain(m *testing.M) {
	status, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

func runTests(m *testing.M) (status int, err error) {
	// The command line is parsed later, and so overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(min(runtime.GOMAXPROCS(0), mostClusters))); err != nil {
		return 0, err
	}
	buildDir, err = os.MkdirTemp("", "sexton-binary-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(buildDir)) }()
	binary, err := rig.Build(context.Background(), buildDir)
	if err != nil {
		return 0, err
	}
	pool = rig.NewPool(binary)
	return m.Run(), pool.Stop()
}
