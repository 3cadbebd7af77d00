package refresh

import (
	"cmp"
	"slices"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A workload that has pull secrets goes by its namespace's records of its tags. Any other goes by the common record
// of a tag, until a team has pushed that for its namespace.

// maxPullSecrets bounds those of a workload.
const maxPullSecrets = 16

// pullSecretsOf returns the names of the Secrets with which a workload's tags are looked up: its own, and then those of its
// ServiceAccount. There are none unless the cluster's watcher runs with --pull-secrets.
func pullSecretsOf(cluster *view.Cluster, w *Workload) (names []string) {
	if !cluster.State.GetUsesPullSecrets() {
		return nil
	}
	named := w.spec().GetPullSecrets()
	if w.spec() == nil && len(w.Pods) > 0 { // The newest pod stands in for the template.
		named = w.Pods[len(w.Pods)-1].GetPod().GetPullSecrets()
	} else if w.spec() == nil {
		return formerPullSecrets(cluster.Case(caseKey(w.Ref.GetUid())))
	}
	account := cluster.Named(kinds.ServiceAccount, w.Ref.GetNamespace(), cmp.Or(named.GetServiceAccount(), "default"))
	ofAccount := account.GetFields()[fieldpath.NewPullSecrets().Key].GetItems()
	for _, name := range slices.Concat([]string{w.optIn().keel().PullSecret}, named.GetNames(), ofAccount) {
		if name != "" && !slices.Contains(names, name) && len(names) < maxPullSecrets {
			names = append(names, name)
		}
	}
	return names
}

// formerPullSecrets returns those that a case polled with, for an owner that is between pods.
func formerPullSecrets(stored *pb.Case) []string {
	return firstOf(stored.GetWatches(), func(watch *pb.TagWatch) bool { return len(watch.GetPullSecrets()) > 0 }).GetPullSecrets()
}

// recordOf returns the record of a tag that a workload goes by.
func recordOf(cluster *view.Cluster, w *Workload, image string) pushes.Record {
	own := pushes.Record{Image: image, Cluster: cluster.Name, Namespace: w.Ref.GetNamespace()}
	if len(pullSecretsOf(cluster, w)) == 0 && len(cluster.View.TeamTags(own)) == 0 {
		return pushes.Record{Image: image}
	}
	return own
}

// tagOf returns a tag as a workload knows it, or nil.
func tagOf(cluster *view.Cluster, w *Workload, image string) *pb.Tag {
	return cluster.View.TagAs(recordOf(cluster, w, image))
}

// pushAsKnownTo returns an announced or polled push as a workload knows it. That is the push that it repeats, if the
// workload's own poll was quicker, and nil if another namespace's poll found it.
func pushAsKnownTo(cluster *view.Cluster, w *Workload, push *pb.Push) *pb.Push {
	record := recordOf(cluster, w, push.GetImage())
	switch {
	case push.GetNamespace() != "" && push.GetNamespace() != record.Namespace:
		return nil
	case record.IsCommon():
		return push
	default:
		return cmp.Or(pushes.FindIn(cluster.View.TagAs(record), push, cluster.Name), push)
	}
}

// byRecord touches the workloads that may go by one of a tag's records.
func (a affected) byRecord(record pushes.Record) {
	if record.IsCommon() {
		a.byTag(record.Image)
	} else if record.IsTeams() || record.Cluster == a.cluster.Name {
		a.touchWorkloadsIn(record)
	}
}

// touchWorkloadsIn touches those of a record's namespaces that use or track a tag. It passes over the others, so that a tag which a
// thousand namespaces poll does not have each of them decided a thousand times.
func (a affected) touchWorkloadsIn(record pushes.Record) {
	affected{a.cluster, func(uid string) {
		if record.IsFor(a.cluster.Name, a.cluster.Case(caseKey(uid)).GetSubject().GetNamespace()) {
			a.touch(uid)
		}
	}}.byTag(record.Image)
}

// byAccount touches the workloads that may get their pull secrets from a ServiceAccount.
func (a affected) byAccount(account *pb.Object) {
	if account.GetFields()[fieldpath.NewPullSecrets().Key] != nil {
		a.touchWorkloadsOf(a.cluster.TopsIn(account.GetRef().GetNamespace()))
	}
}
