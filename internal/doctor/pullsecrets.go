package doctor

import (
	"maps"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/model/usage"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// PullSecrets is what the doctor knows of a cluster's pull secrets. The zero value is a cluster that uses none.
type PullSecrets struct {
	// Used is set if the watcher runs with --pull-secrets.
	Used bool
	// namespaces holds those that have a workload whose pushes are followed.
	namespaces map[string]bool
}

// Survey notes the namespace of a case that may have a tag looked up.
func (p *PullSecrets) Survey(decided *pb.Case) {
	if !view.FollowsPushes(decided) {
		return
	}
	if p.namespaces == nil {
		p.namespaces = map[string]bool{}
	}
	p.namespaces[decided.GetSubject().GetNamespace()] = true
}

// Need adds the watcher's rights to find pull secrets and to read them.
func (p *PullSecrets) Need(needs *rights.Needs) {
	if !p.Used {
		return
	}
	scope := needs.For(services.Watcher, "--pull-secrets")
	scope.Need("list watch", usage.ServiceAccount)
	if len(p.namespaces) == 0 {
		scope = scope.OnlyIf("a workload opts in")
	} else if len(p.namespaces) <= rights.MaxNamespaces {
		scope = scope.In(slices.Sorted(maps.Keys(p.namespaces)))
	}
	scope.Need("get", kinds.SecretKind)
}
