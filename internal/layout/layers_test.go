// Package layout_test holds the rules of the repository that no linter has: its layers, and how its conditions read.
package layout_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/jobs"
)

const (
	module = "github.com/sexton-dev/sexton/"
	root   = "../.."
)

// layers lists the folders from the bottom up. A package may import those of its own layer, and of the ones before it.
var layers = [][]string{
	{"proto", "deploy", "internal/version", "internal/support"},
	{"internal/model"},
	{"internal/image", "internal/telemetry"},
	{"internal/planning"},
	{"internal/jobs"},
	{"internal/cluster"},
	{"internal/bus"},
	{"internal/store"},
	{"internal/worker", "internal/doctor", "internal/tokens"},
	{"internal/cli"},
	{"services"},
}

// servesJob lists the packages outside internal/jobs that may import a job's own package: its workers, and what serves a
// command that is that job's alone.
var servesJob = map[string][]string{
	"refresh":   {"services/restarter", "services/deleter"},
	"adoption":  {"services/adopter"},
	"finalizer": {"services/finalizer", "internal/cli"},
	"reap":      {"services/gateway"},
}

// goList returns a list of import paths for each of the module's packages, without the module's name. The field is
// Imports for what a package imports itself, or Deps for all that it rests on.
func goList(t *testing.T, field string) map[string][]string {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{if .GoFiles}}{{.ImportPath}} {{join .`+field+` " "}}{{end}}`, "./...")
	list.Dir = root
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(output), module, "")) {
		paths := strings.Fields(line)
		packages[paths[0]] = paths[1:]
	}
	if len(packages) == 0 {
		t.Fatal("go list found no packages")
	}
	return packages
}

func isUnder(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path+"/", folder+"/") })
}

// layerOf returns -1 for a package that is in no layer, such as a library.
func layerOf(path string) int {
	return slices.IndexFunc(layers, func(folders []string) bool { return isUnder(path, folders...) })
}

func TestAPackageImportsNothingFromAHigherLayer(t *testing.T) {
	for importer, imports := range goList(t, "Imports") {
		if layerOf(importer) < 0 {
			t.Errorf("%s is in no layer; put it into one of the folders, or add its folder to the layers", importer)
			continue
		}
		for _, imported := range imports {
			if layerOf(imported) > layerOf(importer) {
				t.Errorf("%s imports %s, which is in a higher layer", importer, imported)
			}
		}
	}
}

func TestOnlyTheTableAndAJobsOwnServicesImportAJob(t *testing.T) {
	packages := goList(t, "Imports")
	for _, job := range jobs.All {
		path := "internal/jobs/" + job.Name
		if packages[path] == nil {
			t.Errorf("the job %s is not in %s", job.Name, path)
		}
		for importer, imports := range packages {
			allowed := importer == "internal/jobs" || isUnder(importer, path) || slices.Contains(servesJob[job.Name], importer)
			if !allowed && slices.ContainsFunc(imports, func(imported string) bool { return isUnder(imported, path) }) {
				t.Errorf("%s imports %s; what it needs belongs in the job's row of the table", importer, path)
			}
		}
	}
}

func TestAServiceImportsNoOtherService(t *testing.T) {
	for importer, imports := range goList(t, "Deps") {
		for _, imported := range imports {
			if isUnder(imported, "services") && importer != "services/sexton" {
				t.Errorf("%s imports %s", importer, imported)
			}
		}
	}
}

func TestPoliciesImportNeitherNATSNorClientGo(t *testing.T) {
	for importer, imports := range goList(t, "Deps") {
		if !isUnder(importer, "internal/model", "internal/planning", "internal/jobs") {
			continue
		}
		doesIO := func(path string) bool { return isUnder(path, "github.com/nats-io", "k8s.io/client-go") }
		if i := slices.IndexFunc(imports, doesIO); i >= 0 {
			t.Errorf("%s imports %s", importer, imports[i])
		}
	}
}

func TestGoInstallCanUseTheModule(t *testing.T) {
	text, err := os.ReadFile(root + "/go.mod")
	if err != nil {
		t.Fatal(err)
	}
	if directive := regexp.MustCompile(`(?m)^\s*(replace|exclude)\b`).Find(text); directive != nil {
		t.Errorf("go.mod has %s", directive)
	}
}

func TestTheClientOfTheBusDoesNotImportTheServer(t *testing.T) {
	for _, imported := range goList(t, "Deps")["internal/bus"] {
		if isUnder(imported, "github.com/nats-io/nats-server") {
			t.Errorf("internal/bus imports %s", imported)
		}
	}
}
