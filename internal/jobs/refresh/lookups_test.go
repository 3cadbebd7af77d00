package refresh_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/versions"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file is the part of the world that the registry and the planner's look-ups play.

func childOf(index string) string { return strings.Replace(index, "0", "c", 1) }

// withLookUps has the planner ask the registry, in which every digest is an index's.
func (w *world) withLookUps() *world {
	w.lookUps, w.agenda.View.LookUps = true, true
	return w
}

// lookUp does what the planner does for the cases' watches. It answers those that repeat only if repeating is set.
func (w *world) lookUp(repeating bool) (changed bool) {
	changed = w.listTags(repeating)
	changed = w.lookUpForTeams(repeating) || changed
	all := []*repository{&w.repository, &w.side}
	for _, name := range slices.Sorted(maps.Keys(w.versions)) {
		all = append(all, w.versions[name])
	}
	for _, from := range all {
		if tag := w.answerWatches(from, repeating); tag != nil {
			from.tag, changed = tag, true
			w.tell("gateway", tag)
		}
	}
	return changed
}

// listTags answers the selections in the main repository's list of tags. As in the planner, a new one need not wait for a poll.
func (w *world) listTags(repeating bool) (changed bool) {
	var tags []string
	for name, from := range w.versions {
		if from.registry != "" {
			tags = append(tags, imagename.BareTag(name))
		}
	}
	listed, isDue := &pb.Tag{Image: imagename.ListOf(web), LookUp: &pb.LookUp{Time: w.list.GetLookUp().GetTime()}}, repeating
	renew := false
	for _, watch := range w.watchesOf(&repository{name: listed.GetImage()}) {
		asked := proto.CloneOf(watch.GetSelection())
		renew = renew || watch.GetRenew()
		isIt := func(s *pb.Selection) bool {
			return s.GetFollow() == asked.GetFollow() && s.GetPresent() == asked.GetPresent()
		}
		if policy, err := versions.ParseAny(asked.GetFollow()); err == nil && !slices.ContainsFunc(listed.GetSelections(), isIt) {
			asked.Highest = versions.HighestOf(policy, asked.GetPresent(), tags)
			listed.Selections = append(listed.Selections, asked)
			isDue = isDue || !slices.ContainsFunc(w.list.GetSelections(), isIt)
		}
	}
	slices.SortFunc(listed.Selections, func(a, b *pb.Selection) int {
		return cmp.Or(cmp.Compare(a.GetFollow(), b.GetFollow()), cmp.Compare(a.GetPresent(), b.GetPresent()))
	})
	if len(listed.GetSelections()) == 0 {
		return false
	}
	if w.registryDown {
		listed.Selections, listed.LookUp.Problem = w.list.GetSelections(), "it is down"
	}
	if !isDue || proto.Equal(listed, w.list) && !renew {
		return false
	}
	listed.LookUp.Time = timestamppb.New(w.clock())
	w.list = listed
	w.tell("gateway", listed)
	return true
}

// watchesOf returns what the cases ask about a tag.
func (w *world) watchesOf(from *repository) (watches []*pb.TagWatch) {
	for decided := range w.agenda.View.Watching(from.name) {
		for _, watch := range decided.GetWatches() {
			if watch.GetImage() == from.name {
				watches = append(watches, watch)
			}
		}
	}
	return watches
}

// answerWatches returns the tag's state to store, or nil.
func (w *world) answerWatches(from *repository, repeating bool) *pb.Tag {
	watches := w.watchesOf(from)
	isDue := func(watch *pb.TagWatch) bool {
		if watch.GetEvery() != nil {
			return repeating
		}
		unasked := from.tag.GetLate() != nil || !pushes.LookedUp(from.tag, &pb.Push{Received: pushes.Newest(from.tag)})
		return unasked && len(watch.GetComparisons()) == 0
	}
	var tag *pb.Tag
	if slices.ContainsFunc(watches, isDue) {
		tag = w.resolveTag(from, watches)
	}
	if compared := w.compareAll(from, watches); len(compared) > 0 {
		tag = pushes.WithComparisons(cmp.Or(tag, from.tag), compared)
	}
	return tag
}

// resolveTag asks the registry for a tag's digest, and returns the tag's state to store, or nil.
func (w *world) resolveTag(from *repository, watches []*pb.TagWatch) *pb.Tag {
	found := &pb.LookUp{After: pushes.Newest(from.tag), Time: timestamppb.New(w.clock())}
	switch {
	case w.registryDown:
		found.Problem = "it is down"
	case from.registry == "":
		found.Problem, found.Missing = "there is no such tag", true
	default:
		found.Digest = from.registry
		found.Children = []string{childOf(from.registry)}
	}
	var polling []string
	if slices.ContainsFunc(watches, (*pb.TagWatch).GetPoll) {
		polling = []string{clusterName}
	}
	renew := slices.ContainsFunc(watches, (*pb.TagWatch).GetRenew)
	reviewed := pushes.ReviewLate(from.tag, from.tag.GetLate(), found)
	return cmp.Or(pushes.Resolve(cmp.Or(reviewed, from.tag), pushes.RecordNamed(from.name).Image, found, polling, renew), reviewed)
}

// compareAll answers the comparisons that the tag does not have yet.
func (w *world) compareAll(from *repository, watches []*pb.TagWatch) (compared []*pb.Comparison) {
	for _, watch := range watches {
		for _, asked := range watch.GetComparisons() {
			if pushes.Compared(from.tag, asked) == nil {
				compared = append(compared, w.compare(asked))
			}
		}
	}
	slices.SortFunc(compared, func(a, b *pb.Comparison) int { return cmp.Compare(a.GetReported(), b.GetReported()) })
	return compared
}

func (w *world) compare(asked *pb.Comparison) *pb.Comparison {
	answer := proto.CloneOf(asked)
	switch {
	case w.registryDown:
		answer.Problem = "it is down"
	case sameImage(asked.GetPushed(), asked.GetReported()):
		answer.Result = pb.Comparison_RESULT_SAME
	default:
		answer.Result = pb.Comparison_RESULT_DIFFERENT
	}
	return answer
}

// announce tells of a build, and leaves the registry as it is.
func (w *world) announce(build int) *pb.Push {
	defer func(actual string) { w.registry = actual }(w.registry)
	return w.push(build, nil)
}

func (w *world) pollEvery(a *app, value string) {
	a.fact.Annotations[annotation.Poll] = value
	w.publishApp(a)
	w.pass(time.Second)
}

func (w *world) poll() {
	w.lookUp(true)
	w.pass(time.Minute)
}

func (w *world) count(reason string) int {
	return len(slices.DeleteFunc(slices.Clone(w.ledger), func(entry *pb.Entry) bool { return entry.GetReason() != reason }))
}
