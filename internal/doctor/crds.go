package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/sexton-dev/sexton/deploy"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// compareCRDs notes the CRDs that are not installed, and the fields of this release that the others lack. It goes by the
// published schemas, which every user may read.
func (e *examination) compareCRDs(ctx context.Context) error {
	address, err := e.cluster.SchemaAddress(ctx, rules.APIVersion)
	if err != nil {
		return err
	}
	schemas, err := deploy.Schemas()
	if err != nil {
		return err
	}
	for _, name := range jobs.RuleKinds.Names() {
		kind := kube.Known(name).Kind
		e.cluster.Forget(kind)
		_, err := e.cluster.Resolve(ctx, kind)
		switch {
		case kube.IsNotServed(err):
			e.answer.AbsentCrds = append(e.answer.AbsentCrds, kind.Name)
		case err != nil:
			return err
		case address != "":
			served, err := e.cluster.Schema(ctx, address, kind)
			if err != nil {
				return err
			}
			e.answer.AbsentFields = append(e.answer.AbsentFields, absentFields(kind.Name, schemas[name], served.Root)...)
		}
	}
	return nil
}

// absentFields returns the paths of the fields that one schema has and another lacks.
func absentFields(path string, wanted, served *spec.Schema) (absent []string) {
	if served == nil { // A schema is published a moment after its CRD is served.
		return nil
	}
	if wanted.Items != nil && served.Items != nil {
		return absentFields(path+"[]", wanted.Items.Schema, served.Items.Schema)
	}
	for _, name := range slices.Sorted(maps.Keys(wanted.Properties)) {
		if property, declared := served.Properties[name]; declared {
			absent = append(absent, absentFields(path+"."+name, new(wanted.Properties[name]), &property)...)
		} else {
			absent = append(absent, path+"."+name)
		}
	}
	return absent
}

// JudgeCRDs finds in a watcher's answer the CRDs that are missing or older than Sexton.
func JudgeCRDs(cluster string, answer *pb.AccessAnswer) []*pb.Finding {
	const remedy = "upgrade the chart, or run `sexton crds | kubectl apply -f -`"
	r := report{check: "crds", cluster: cluster}
	if absent := answer.GetAbsentCrds(); len(absent) > 0 {
		r.add(Warning, "", "not installed: %s; annotations work without them; for rules, %s", strings.Join(absent, ", "), remedy)
	}
	if absent := answer.GetAbsentFields(); len(absent) > 0 {
		r.add(Problem, "", "they are older than Sexton, and lack %s; %s", strings.Join(absent, ", "), remedy)
	}
	return r.orOK("", "all are installed, with every field of this release")
}
