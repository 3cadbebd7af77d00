package main

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/sexton-dev/sexton"

// dependencies maps each package under a folder to all that it imports, directly or not.
func dependencies(t *testing.T, folder string) map[string][]string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"/"+folder+"/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		fields := strings.Fields(line)
		packages[fields[0]] = fields[1:]
	}
	if len(packages) == 0 {
		t.Fatalf("no packages under %s", folder)
	}
	return packages
}

func TestAServiceImportsNoOtherService(t *testing.T) {
	for service, imports := range dependencies(t, "services") {
		i := slices.IndexFunc(imports, func(path string) bool { return strings.HasPrefix(path, module+"/services/") })
		if i >= 0 && service != module+"/services/sexton" {
			t.Errorf("%s imports %s", service, imports[i])
		}
	}
}

func TestPoliciesImportNeitherNATSNorClientGo(t *testing.T) {
	for _, folder := range []string{"internal/planning/policy", "internal/planning/agenda"} {
		for policy, imports := range dependencies(t, folder) {
			if i := slices.IndexFunc(imports, regexp.MustCompile(`^(github.com/nats-io|k8s.io/client-go)/`).MatchString); i >= 0 {
				t.Errorf("%s imports %s", policy, imports[i])
			}
		}
	}
}

func TestGoInstallCanUseTheModule(t *testing.T) {
	text, err := os.ReadFile("../../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	if directive := regexp.MustCompile(`(?m)^\s*(replace|exclude)\b`).Find(text); directive != nil {
		t.Errorf("go.mod has %s", directive)
	}
}
