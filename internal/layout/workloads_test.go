package layout_test

import (
	"go/ast"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// mayNameWorkloadKinds lists the folders and files that may name a kind of workload, each with its reason.
var mayNameWorkloadKinds = map[string]string{
	"internal/model/kinds":                "it has the table",
	"internal/e2e":                        "it is test code",
	"internal/bus/bustest":                "it is test code",
	"internal/jobs/jobtest":               "it is test code",
	"internal/cluster/kube/connect.go":    "it opens the protobuf client of the apps group",
	"internal/cluster/kube/resource.go":   "it sends the requests for the apps group through that client",
	"internal/cluster/facts/inventory.go": "it knows which kinds Kubernetes once moved out of the extensions group",
	"internal/jobs/refresh/rule.go":       "the strategy Rollout has the name of a kind",
	"internal/planning/agenda/aside.go":   "it recommends that strategy",
	"internal/cluster/facts/purpose.go":   "it knows the names of the ConfigMaps of Argo's controller",
	"services/gateway/whyrelatives.go":    "it speaks of a workload's rollouts",
}

// workloadNames returns a pattern for the name or the plural of any row, and for the API version of the built-in ones.
func workloadNames() *regexp.Regexp {
	words := []string{kinds.AppsVersion}
	for _, row := range kinds.Workloads {
		words = append(words, row.Name+"s?", row.Plural)
	}
	return regexp.MustCompile(`\b(` + strings.Join(words, "|") + `)\b`)
}

// namedWorkloadKind returns the name of a workload kind that a node has, or "". Comments are no nodes, and may name any.
func namedWorkloadKind(names *regexp.Regexp, node ast.Node) string {
	switch node := node.(type) {
	case *ast.BasicLit:
		return names.FindString(node.Value)
	case *ast.SelectorExpr:
		from, isName := node.X.(*ast.Ident)
		if !isName || from.Name != "kinds" {
			return ""
		}
		if node.Sel.Name == "AppsVersion" || kinds.Workloads.WithKey(node.Sel.Name) != nil {
			return "kinds." + node.Sel.Name
		}
	}
	return ""
}

func TestOnlyTheTableNamesAKindOfWorkload(t *testing.T) {
	names := workloadNames()
	allowed := slices.Collect(maps.Keys(mayNameWorkloadKinds))
	for path, file := range parseAll(t) {
		if isUnder(path, allowed...) || strings.HasSuffix(path, "_test.go") {
			continue
		}
		for node := range ast.Preorder(file.syntax) {
			if name := namedWorkloadKind(names, node); name != "" {
				t.Errorf("%s:%d names %s; ask kinds.Workloads instead", path, file.lineOf(node), name)
			}
		}
	}
}
