package packages_test

import (
	"slices"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/services/adopter"
)

// bystander is a reference that is no controller, and must outlast whatever the adopter does.
const bystander = "{apiVersion: v1, kind: ConfigMap, name: bystander, uid: bystander}"

func (f *fixture) pool() rig.Object {
	f.applyRule(adoption.RuleKind, ownedByPools)
	return f.create("example.com/v1/Pool", "pool", "", "spec: {selector: {app: web}}")
}

func orphan(f *fixture) rig.Object {
	f.pool()
	return f.pod("it", "labels: {app: web}, ownerReferences: ["+bystander+"]")
}

func strayed(f *fixture) rig.Object {
	return f.pod("it", "labels: {app: other}, ownerReferences: ["+bystander+", "+f.pool().Ref("controller: true")+"]")
}

func onPool(change func(*fixture, rig.Object)) func(*fixture, rig.Object) {
	return func(f *fixture, _ rig.Object) { change(f, f.named("example.com/v1", "Pool", "pool")) }
}

func expectOwners(want ...string) func(*fixture, rig.Object) {
	return func(f *fixture, child rig.Object) {
		var got []string
		for _, owner := range f.now(child).GetOwnerReferences() {
			got = append(got, owner.Name)
		}
		if !slices.Equal(got, want) {
			f.Errorf("the owners are %q, want %q", got, want)
		}
	}
}

func TestTheAdopterGoesByTheLiveChildAndTheLiveOwner(t *testing.T) {
	patched := []string{"patch it"}
	const rival = "{apiVersion: example.com/v1, kind: Widget, name: rival, uid: rival, controller: true}"
	runTrials(t, services.Adopter, adopter.Handle, map[string]trial{
		"adopt":             {prepare: orphan, outcome: "done SelectorMatches", writes: patched, check: expectOwners("bystander", "pool")},
		"release":           {prepare: strayed, outcome: "done SelectorMismatch", writes: patched, check: expectOwners("bystander")},
		"edited harmlessly": {prepare: orphan, change: harmlessEdit, outcome: "done SelectorMatches", writes: patched},
		"replaced":          {prepare: orphan, change: replaceTarget, outcome: "skipped TargetGone"},
		"protected":         {prepare: orphan, change: protectTarget, outcome: "waiting Protected"},
		"suspended":         {prepare: orphan, change: suspendRule, outcome: "held RuleSuspended"},
		"relabelled":        {prepare: orphan, change: editTarget("{metadata: {labels: {app: other}}}"), outcome: unwanted},
		"taken by a rival":  {prepare: orphan, change: editTarget("{metadata: {ownerReferences: [" + rival + "]}}"), outcome: unwanted},
		"the owner is gone": {prepare: orphan, change: onPool(deleteTarget), outcome: unwanted},
		"the owner is new":  {prepare: orphan, change: onPool(replaceTarget), outcome: unwanted},
		"another selector":  {prepare: orphan, change: onPool(editTarget("{spec: {selector: {app: other}}}")), outcome: unwanted},
		"matches again":     {prepare: strayed, change: editTarget("{metadata: {labels: {app: web}}}"), outcome: unwanted},
	})
}
