package view

import (
	"cmp"
	"iter"
	"slices"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// TagAs returns a tag as the workloads that go by one of its records know it, or nil.
func (v *View) TagAs(record pushes.Record) *pb.Tag {
	if record.IsCommon() {
		return v.Tag(record.Image)
	}
	tag := record.Merge(v.Tag(record.Image), v.Tag(record.Name()), v.TeamTags(record)...)
	if tag != nil && v.WasLookedUp != nil && !v.WasLookedUp(record.Name(), pushes.Newest(tag)) {
		tag.LookUp = pushes.NeverLookedUp(tag)
	}
	return tag
}

// TeamTags returns the teams' records that a namespace's record takes in, by name.
func (v *View) TeamTags(record pushes.Record) (teams []*pb.Tag) {
	for name := range v.teams[record.Image] {
		if record.Takes(v.tags[name]) {
			teams = append(teams, v.tags[name])
		}
	}
	slices.SortFunc(teams, func(a, b *pb.Tag) int { return cmp.Compare(a.GetImage(), b.GetImage()) })
	return teams
}

// TagsOf returns the tags of a repository that have been announced for all or for a namespace, in no order.
func (c *Cluster) TagsOf(repository, namespace string) iter.Seq[*pb.Tag] {
	return func(yield func(*pb.Tag) bool) {
		v, merged := c.View, map[string]bool{}
		for image := range v.teamImages[repository] {
			record := pushes.Record{Image: image, Cluster: c.Name, Namespace: namespace}
			merged[image] = len(v.TeamTags(record)) > 0
			if merged[image] && !yield(v.TagAs(record)) {
				return
			}
		}
		for image := range v.announced[repository] {
			if !merged[image] && !yield(v.tags[image]) {
				return
			}
		}
	}
}

// FailingLookUp is a tag that cannot be looked up for a workload.
type FailingLookUp struct {
	*pb.FailingLookUp
	Workload *pb.Ref
}

// FailingLookUps returns all of a cluster's: the polls first, and then by workload and tag.
func (d *decisions) FailingLookUps() []FailingLookUp {
	var polls, others []FailingLookUp
	for decided := range d.troubled {
		for _, failing := range decided.GetFailingLookUps() {
			if failing.GetPoll() {
				polls = append(polls, FailingLookUp{failing, decided.GetSubject()})
			} else {
				others = append(others, FailingLookUp{failing, decided.GetSubject()})
			}
		}
	}
	slices.SortFunc(polls, compareFailing)
	slices.SortFunc(others, compareFailing)
	return append(polls, others...)
}

func compareFailing(a, b FailingLookUp) int {
	return cmp.Or(
		cmp.Compare(a.Workload.GetNamespace(), b.Workload.GetNamespace()),
		cmp.Compare(a.Workload.GetName(), b.Workload.GetName()),
		cmp.Compare(a.Workload.GetUid(), b.Workload.GetUid()),
		cmp.Compare(a.GetImage(), b.GetImage()),
	)
}

// Describe names the workload, and says what fails and the way out.
func (f FailingLookUp) Describe() string {
	return ledger.Describe(f.Workload) + ": " + ledger.ForFailingLookUp(f.FailingLookUp).Message
}
