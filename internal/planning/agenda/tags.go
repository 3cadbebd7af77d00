package agenda

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// UnusedTags returns those of some tags that nothing needs in any cluster. It reports false if that cannot be told,
// since the store is old or damaged, the view of a cluster is incomplete, or its clock disagrees with the planner's.
func (a *Agenda) UnusedTags(images []string) (unused []string, known bool) {
	clusters := a.View.Clusters()
	isHeld := slices.ContainsFunc(a.View.Controls.GetPauses(), pauses.IsHold)
	if len(clusters) == 0 || isHeld || slices.ContainsFunc(clusters, isIncomplete) {
		return nil, false
	}
	unused = slices.DeleteFunc(slices.Clone(images), func(image string) bool {
		return a.View.IsWatched(image) || a.awaitsCluster(a.View.Tag(image))
	})
	for _, cluster := range clusters {
		if !a.contain(cluster, "finding the tags in use", func() { unused = a.unusedIn(cluster, unused) }) {
			return nil, false
		}
	}
	return unused, true
}

func isIncomplete(cluster *view.Cluster) bool {
	lacksRules := slices.ContainsFunc(cluster.Rules.Kinds(), func(kind *rules.Kind) bool {
		return kind.Essential && !cluster.Follows(kind.Name)
	})
	lacksWorkloads := !cluster.Follows(kinds.BuiltIn...) || len(cluster.AwaitedWorkloads()) > 0
	return cluster.Presence != view.Heard || cluster.Skew != 0 || lacksWorkloads || lacksRules
}

// awaitsCluster reports whether one of a tag's pushes is for a cluster whose first watcher has yet to come.
func (a *Agenda) awaitsCluster(tag *pb.Tag) bool {
	return slices.ContainsFunc(tag.GetPushes(), func(push *pb.Push) bool {
		return slices.ContainsFunc(push.GetClusters(), func(name string) bool { return !a.View.HasHeardOf(name) })
	})
}

func (a *Agenda) unusedIn(cluster *view.Cluster, images []string) []string {
	remembered := rememberedTags(cluster)
	workloadJobs := a.jobs.AboutWorkloads()
	return slices.DeleteFunc(images, func(image string) bool {
		record := pushes.RecordNamed(image)
		used := remembered[image] || record.IsTeams() && remembered[record.Image]
		for _, job := range workloadJobs { // A policy knows every name under which its cases follow a tag.
			job.Policy.Affected(cluster, &pb.Tag{Image: image}, func(string) { used = true })
		}
		return used
	})
}

// rememberedTags returns those that a case or an operator's word is about, which no workload may name any more.
func rememberedTags(cluster *view.Cluster) map[string]bool {
	images := map[string]bool{}
	for decided := range cluster.Cases() {
		for _, track := range view.Tracks(decided) {
			images[track.GetPush().GetImage()] = true
		}
		for _, refused := range view.RefusedPushes(decided) {
			images[refused.GetPush().GetImage()] = true
		}
	}
	rulings := slices.Collect(cluster.Rulings())
	for _, answer := range cluster.Answers() {
		rulings = append(rulings, answer.GetRulings()...)
	}
	for _, ruling := range rulings {
		images[ruling.GetPush().GetImage()] = true
	}
	return images
}
