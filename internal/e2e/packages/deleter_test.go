package packages_test

import (
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/jobs/anchor"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/services/deleter"
)

func stalePod(strategy string) func(*fixture) rig.Object {
	return func(f *fixture) rig.Object {
		_, pod := f.staleWorkload(strategy)
		return pod
	}
}

func TestTheDeleterRemovesOnlyAPodThatIsStillStale(t *testing.T) {
	evicted := stalePod("evict")
	runTrials(t, services.Deleter, deleter.Handle, map[string]trial{
		"evict":             {prepare: evicted, outcome: "done ImagePushed", writes: []string{"evict web-0"}},
		"delete":            {prepare: stalePod("delete"), outcome: "done ImagePushed", writes: []string{"delete web-0"}},
		"edited harmlessly": {prepare: evicted, change: harmlessEdit, outcome: "done ImagePushed", writes: []string{"evict web-0"}},
		"gone":              {prepare: evicted, change: deleteTarget, outcome: "skipped AlreadyGone"},
		"replaced":          {prepare: evicted, change: replaceTarget, outcome: "skipped AlreadyGone"},
		"protected":         {prepare: evicted, change: protectTarget, outcome: "waiting Protected"},
		"opted out":         {prepare: evicted, change: optOut, outcome: "waiting NotOptedIn"},
		"left its owner": {
			prepare: evicted, change: editTarget("{metadata: {labels: null, ownerReferences: null}}"), outcome: "waiting NoLongerWanted",
		},
		"current by now": {
			prepare: evicted, change: func(f *fixture, pod rig.Object) { f.run(pod, newDigest) }, outcome: "waiting AlreadyCurrent",
		},
		"under a budget": {prepare: evicted, outcome: "waiting DisruptionBudget", change: func(f *fixture, _ rig.Object) {
			budget := f.create("policy/v1/PodDisruptionBudget", "web", "", "spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}")
			f.patch(budget, "{status: {observedGeneration: 1, currentHealthy: 1, desiredHealthy: 1, expectedPods: 1}}", "status")
		}},
	})
}

func expired(f *fixture) rig.Object {
	f.applyRule(expiry.RuleKind, expiryOfMaps)
	return f.configMap("it", "annotations: {sexton.dev/expires: '2020-01-01'}")
}

func leftOver(f *fixture) rig.Object {
	f.applyRule(reap.RuleKind, "grace: 0s, kinds: [{apiVersion: v1, kind: ConfigMap}], selector: {matchLabels: {app: fn}}, "+
		"instance: {key: instance, current: {value: new}}")
	return f.configMap("it", "labels: {app: fn}, annotations: {instance: old}")
}

func orphanedAnchor(f *fixture) rig.Object {
	f.applyRule(anchor.RuleKind, "grace: 0s, anchor: {uidKey: a}, owner: {apiVersion: example.com/v1, kind: Pool, nameLabel: release}")
	return f.configMap("web-anchor", "labels: {release: web}")
}

func TestTheDeleterDeletesOnlyWhatALiveReadStillCallsFor(t *testing.T) {
	deleted := []string{"delete it"}
	runTrials(t, services.Deleter, deleter.Handle, map[string]trial{
		"expired":               {prepare: expired, outcome: "done Expired", writes: deleted},
		"expired and gone":      {prepare: expired, change: deleteTarget, outcome: "skipped AlreadyGone"},
		"expired and replaced":  {prepare: expired, change: replaceTarget, outcome: "skipped AlreadyGone"},
		"expired and protected": {prepare: expired, change: protectTarget, outcome: "waiting Protected"},
		"expired and suspended": {prepare: expired, change: suspendRule, outcome: "waiting RuleChanged"},
		"expired and renewed": {
			prepare: expired, change: editTarget("{metadata: {annotations: {sexton.dev/expires: '2999-01-01'}}}"), outcome: unwanted,
		},

		// The first attempt at these goes by the lagging watcher's fact.
		"left over":               {prepare: leftOver, outcome: "done OldInstance", writes: deleted},
		"left over and edited":    {prepare: leftOver, change: harmlessEdit, outcome: "done OldInstance", writes: deleted},
		"left over and replaced":  {prepare: leftOver, change: replaceTarget, outcome: "skipped AlreadyGone"},
		"left over and protected": {prepare: leftOver, change: protectTarget, outcome: "waiting Protected"},
		"left over and stamped anew": {
			prepare: leftOver, change: editTarget("{metadata: {annotations: {instance: new}}}"), outcome: unwanted,
		},
		"left over and no longer selected": {
			prepare: leftOver, change: editTarget("{metadata: {labels: null}}"), outcome: unwanted,
		},

		"an anchor whose owner nobody looks up": {prepare: orphanedAnchor, outcome: "waiting OwnerUnknown"},
	})
}
