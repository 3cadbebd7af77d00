package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// kubernetesVersion is the version that "make tools" installs.
const kubernetesVersion = "1.34.3"

// Tool returns the absolute path of a Kubernetes program, such as "kubectl".
// It looks only in the folder named by SEXTON_KUBE_TOOLS or, if that is unset,
// in the one that "make tools" fills.
func Tool(name string) (string, error) {
	dir, err := toolsDir()
	if err != nil {
		return "", fmt.Errorf("find %s: %w", name, err)
	}
	path, err := exec.LookPath(filepath.Join(dir, name))
	if err != nil {
		return "", fmt.Errorf("%s is not in %s: run `make tools`", name, dir)
	}
	return path, nil
}

func toolsDir() (string, error) {
	if dir := os.Getenv("SEXTON_KUBE_TOOLS"); dir != "" {
		return filepath.Abs(dir)
	}
	// os.UserCacheDir would disagree with the Makefile on macOS.
	cache := os.Getenv("XDG_CACHE_HOME")
	if cache == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		cache = filepath.Join(home, ".cache")
	}
	return filepath.Abs(filepath.Join(cache, "sexton", "kubernetes-"+kubernetesVersion, "bin"))
}
