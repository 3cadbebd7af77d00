//go:build node && linux

package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const cgroupRoot = "/sys/fs/cgroup"

// hierarchy is one mounted tree of cgroups. Version 1 has several, version 2 one.
type hierarchy struct {
	controllers string // empty for version 2
	mountPoint  string
	current     string // the folder of this process's cgroup
}

func hierarchies() ([]hierarchy, error) {
	table, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var found []hierarchy
	for line := range strings.Lines(string(table)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		mountPoint := filepath.Join(cgroupRoot, strings.TrimPrefix(controllers, "name="))
		if controllers == "" && !isCgroup(mountPoint) {
			mountPoint = filepath.Join(cgroupRoot, "unified") // version 2 beside version 1
		}
		if isCgroup(mountPoint) {
			found = append(found, hierarchy{controllers, mountPoint, filepath.Join(mountPoint, path)})
		}
	}
	return found, nil
}

func isCgroup(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "cgroup.procs"))
	return err == nil
}

// runInNewCgroups runs cmd in a new cgroup of each hierarchy, and afterwards
// removes them with all that was made under them.
func runInNewCgroups(cmd *exec.Cmd) error {
	all, err := hierarchies()
	if err != nil {
		return err
	}
	name := "sexton-node-" + rand.Text()

	// A cgroup namespace is rooted where its first process starts, so this
	// process steps into the new cgroups, starts cmd, and steps back.
	var runErr, cleanUpErr error
	for _, h := range all {
		runErr = errors.Join(runErr, h.createAndJoin(name))
	}
	if runErr == nil {
		runErr = cmd.Start()
	}
	for _, h := range all {
		cleanUpErr = errors.Join(cleanUpErr, join(h.current))
	}
	if runErr == nil {
		runErr = cmd.Wait()
	}
	for _, h := range all {
		cleanUpErr = errors.Join(cleanUpErr, removeCgroup(filepath.Join(h.parent(), name)))
	}
	if cleanUpErr != nil {
		return fmt.Errorf("clean up the cgroups %s: %w", name, cleanUpErr)
	}
	return runErr
}

// parent is where the new cgroup goes: under the current one, whose limits then
// still apply. Pure version 2 gives no controllers to the children of a cgroup
// that holds processes, so there it goes under the root.
func (h hierarchy) parent() string {
	if h.mountPoint == cgroupRoot {
		return cgroupRoot
	}
	return h.current
}

func (h hierarchy) createAndJoin(name string) error {
	dir := filepath.Join(h.parent(), name)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if strings.Contains(h.controllers, "cpuset") {
		// A new version 1 cpuset is empty, and takes no process until it is filled.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(h.parent(), file))
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(dir, file), value, 0o644); err != nil {
				return err
			}
		}
	}
	return join(dir)
}

func join(cgroup string) error {
	const thisProcess = "0"
	return os.WriteFile(filepath.Join(cgroup, "cgroup.procs"), []byte(thisProcess), 0o644)
}

func removeCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := removeCgroup(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	// A cgroup can stay busy for a moment after its last process has died.
	return wait.PollUntilContextTimeout(context.Background(), 20*time.Millisecond, 10*time.Second, true,
		func(context.Context) (bool, error) {
			err := syscall.Rmdir(dir)
			if errors.Is(err, syscall.EBUSY) {
				return false, nil
			}
			return true, err
		})
}

// mountCgroups mounts the hierarchies afresh, so that each shows only the part
// in this cgroup namespace.
func mountCgroups(all []hierarchy) error {
	if err := mount("tmpfs", cgroupRoot, "mode=755"); err != nil {
		return err
	}
	for _, h := range all {
		filesystem := "cgroup"
		if h.controllers == "" {
			filesystem = "cgroup2"
		}
		if err := mount(filesystem, h.mountPoint, h.controllers); err != nil {
			return err
		}
	}
	if isCgroup(cgroupRoot) {
		return delegateControllers()
	}
	return nil
}

// delegateControllers lets containers use version 2's controllers. The
// namespace's root cgroup can pass them on only once it holds no process.
func delegateControllers() error {
	leaf := filepath.Join(cgroupRoot, "tests")
	if err := os.Mkdir(leaf, 0o755); err != nil {
		return err
	}
	if err := join(leaf); err != nil {
		return err
	}
	// The first run of the test binary may not have stepped back out yet.
	return wait.PollUntilContextTimeout(context.Background(), 20*time.Millisecond, 10*time.Second, true,
		func(context.Context) (bool, error) {
			available, err := os.ReadFile(filepath.Join(cgroupRoot, "cgroup.controllers"))
			if err != nil {
				return false, err
			}
			enable := "+" + strings.Join(strings.Fields(string(available)), " +")
			err = os.WriteFile(filepath.Join(cgroupRoot, "cgroup.subtree_control"), []byte(enable), 0o644)
			if errors.Is(err, syscall.EBUSY) {
				return false, nil
			}
			return true, err
		})
}
