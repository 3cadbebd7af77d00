package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// kubernetesVersion is the version that "make tools" installs.
const kubernetesVersion = "1.34.3"

// helmVersion is the version that "make deploy-tools" installs.
const helmVersion = "4.2.0"

// giteaVersion is the version that "make gitea-tools" installs.
const giteaVersion = "1.25.5"

// Tool returns the absolute path of a Kubernetes program, such as "kubectl".
// It looks only in the folder named by SEXTON_KUBE_TOOLS or, if that is unset,
// in the one that "make tools" fills.
func Tool(name string) (string, error) {
	return findTool(name, "SEXTON_KUBE_TOOLS", "kubernetes-"+kubernetesVersion)
}

// DeployTool is Tool for helm, docker-compose, prometheus and coredns.
func DeployTool(name string) (string, error) {
	return findTool(name, "SEXTON_DEPLOY_TOOLS", "deploy-"+helmVersion)
}

func findTool(name, variable, folder string) (string, error) {
	dir, err := toolsDir(variable, folder)
	if err != nil {
		return "", fmt.Errorf("find %s: %w", name, err)
	}
	path, err := exec.LookPath(filepath.Join(dir, name))
	if err != nil {
		return "", fmt.Errorf("%s is not in %s: run `make tools deploy-tools`", name, dir)
	}
	return path, nil
}

func toolsDir(variable, folder string) (string, error) {
	if dir := os.Getenv(variable); dir != "" {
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
	return filepath.Abs(filepath.Join(cache, "sexton", folder, "bin"))
}
