//go:build node && linux

package node

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

const (
	// stateDir exists only in the mount namespace. It is short because the
	// paths of Unix sockets must be.
	stateDir = "/run/sexton"
	// Address exists only in the network namespace. A kubelet does not
	// accept a loopback address.
	Address = "10.200.0.1"
)

// kernelSettings are the machine-wide values that a kubelet sets when it starts.
var kernelSettings = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// furnishNamespaces turns the fresh namespaces into a machine for a kubelet.
func furnishNamespaces(ctx context.Context) error {
	if err := checkIsolated(); err != nil {
		return err
	}
	// This comes first: until then, a mount could spread to the real machine.
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make the mounts private: %w", err)
	}
	for _, step := range []func() error{mountKernelViews, mountScratchFolders, maskKernelSettings} {
		if err := step(); err != nil {
			return err
		}
	}
	// The kubelet wants its mounts to reach containers. They are now shared
	// only with namespaces made from this one.
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, ""); err != nil {
		return fmt.Errorf("share the mounts with containers: %w", err)
	}
	if err := ip(ctx, "link", "set", "lo", "up"); err != nil {
		return err
	}
	return ip(ctx, "address", "add", Address+"/32", "dev", "lo")
}

// checkIsolated keeps a stray insideVariable from starting a kubelet on the
// real machine. In fresh namespaces this is process 1 and no interface is up.
func checkIsolated() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	isUp := func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 }
	if os.Getpid() != 1 || slices.ContainsFunc(interfaces, isUp) {
		return fmt.Errorf("%s is set outside the node's namespaces: unset it", insideVariable)
	}
	return nil
}

// mountKernelViews replaces /proc and /sys, which still show the real machine's
// processes, interfaces and cgroups.
func mountKernelViews() error {
	cgroups, err := hierarchies()
	if err != nil {
		return err
	}
	for dir, filesystem := range map[string]string{"/proc": "proc", "/sys": "sysfs"} {
		if err := syscall.Unmount(dir, syscall.MNT_DETACH); err != nil {
			return fmt.Errorf("unmount %s: %w", dir, err)
		}
		if err := mount(filesystem, dir, ""); err != nil {
			return err
		}
	}
	return mountCgroups(cgroups)
}

// mountScratchFolders covers the places where the kubelet, containerd and CNI
// write whatever their configuration says.
func mountScratchFolders() error {
	for _, dir := range []string{"/run", "/var/log"} {
		if err := mount("tmpfs", dir, "mode=755"); err != nil {
			return err
		}
	}
	upper := inState("var-lib")
	work := inState("var-lib-work")
	temp := inState("tmp")
	for _, dir := range []string{upper, work, temp} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	// An overlay, because a checkout or a home folder may be under /var/lib.
	if err := mount("overlay", "/var/lib", "lowerdir=/var/lib,upperdir="+upper+",workdir="+work); err != nil {
		return err
	}
	return os.Setenv("TMPDIR", temp)
}

// maskKernelSettings puts a plain file over each setting, with the value that
// the kubelet wants to find.
func maskKernelSettings() error {
	for setting, value := range kernelSettings {
		mask := inState("sysctl-" + filepath.Base(setting))
		if err := os.WriteFile(mask, []byte(value+"\n"), 0o644); err != nil {
			return err
		}
		if err := syscall.Mount(mask, filepath.Join("/proc/sys", setting), "", syscall.MS_BIND, ""); err != nil {
			return fmt.Errorf("mask the kernel setting %s: %w", setting, err)
		}
	}
	return nil
}

func mount(filesystem, dir, options string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := syscall.Mount(filesystem, dir, filesystem, 0, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", filesystem, dir, err)
	}
	return nil
}

func ip(ctx context.Context, args ...string) error {
	if output, err := exec.CommandContext(ctx, "ip", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("ip %v: %w: %s", args, err, output)
	}
	return nil
}

func inState(name string) string {
	return filepath.Join(stateDir, name)
}
