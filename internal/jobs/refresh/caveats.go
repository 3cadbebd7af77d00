package refresh

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/image/versions"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A case stores what `doctor` and `plan` warn of, since the doctor has no facts of workloads.

// The doctor's checks that caveats belong to.
const (
	stagesCheck   = "stages"
	versionsCheck = "versions"
)

// caveatsOf returns at most one caveat for each track.
func caveatsOf(in *input, tracks []*track) (caveats []*pb.Caveat) {
	for _, t := range tracks {
		caveat := &pb.Caveat{Check: stagesCheck, Message: describeHeldPull(t.use)}
		if t.followsVersions() {
			caveat = &pb.Caveat{Check: versionsCheck, Message: describeFollowing(in, t)}
		}
		if caveat.GetMessage() != "" && !slices.ContainsFunc(caveats, func(other *pb.Caveat) bool { return proto.Equal(other, caveat) }) {
			caveats = append(caveats, caveat)
		}
	}
	return caveats
}

// describeHeldPull says that a new pod would run a push of a use's tag while a stage holds that, or returns "".
func describeHeldPull(u *use) string {
	container := firstOf(u.containers(), resolvesTag)
	if u.useKind != ofImage || !u.hasStage() || u.isPinned() || container == nil {
		return ""
	}
	how := "has pull policy Always"
	if !pullsTag(container) {
		how = "gets its digest from another tool's admission"
	}
	return fmt.Sprintf("container %s %s, so a new pod runs a push of %s even while %s holds that for its stage; "+
		"use the strategy Pin, or a tag that is pushed only once", container.GetName(), how, u.image(), u.stagedRules()[0].Key)
}

// describeFollowing says that a track of versions can never move, or in a plan that it may move at once, or returns "".
func describeFollowing(in *input, t *track) string {
	u := t.use
	if never := u.whyNeverMoves(); never != nil {
		return never.Message
	}
	isFirstPoll := u.poll > 0 && u.follow.policy.Order() != versions.Unsorted && !t.GetFollowing().GetAwaitsBaseline()
	if in.cluster.View.Simulated && isFirstPoll && lastSelection(in, u) == nil {
		return fmt.Sprintf("its first poll moves it at once from %s to the highest tag that %s takes, if the registry has one. "+
			"A plan asks no registry; to see that tag, apply the rule with mode: DryRun", u.image(), u.follow.policy)
	}
	return ""
}

// whyNeverMoves says why a use of versions takes no tag at all, or returns nil.
func (u *use) whyNeverMoves() *ledger.Verdict {
	if u.follow.policy != nil && versions.NeverLeaves(u.follow.policy, u.tag()) {
		return ledger.Say(ledger.Skipped, ledger.NotFollowed,
			"%s is no version, so %s never moves it; set it to a version once", u.image(), u.follow.policy)
	}
	return u.follow.unusable
}

// describeCaveats returns a stored case's caveats, each with the workload's name.
func describeCaveats(decided *pb.Case) (messages []string) {
	for _, caveat := range decided.GetRefresh().GetCaveats() {
		messages = append(messages, ledger.Describe(decided.GetSubject())+": "+caveat.GetMessage())
	}
	return messages
}

// notedCaveats returns the key under which the doctor's survey keeps the caveats of one check.
func notedCaveats(check string) string { return JobName + "/" + check }

func surveyCaveats(cluster *rights.Cluster, decided *pb.Case) {
	for i, message := range describeCaveats(decided) {
		key := notedCaveats(decided.GetRefresh().GetCaveats()[i].GetCheck())
		cluster.Noted[key] = append(cluster.Noted[key], message)
	}
}
