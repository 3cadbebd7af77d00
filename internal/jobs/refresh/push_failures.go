package refresh

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A case lists the tags whose look-ups fail for it. `why`, `status`, `doctor`, the reports of rules and the metrics read
// that list. The ledger, and so the workload's Events, get one entry when a series of failures begins, and one when it ends.

// reportFailures adds to the case the tag that a track polls, or else that of its push, if its last look-up failed.
func (r registry) reportFailures(t *track) {
	if r.in.cluster.View.Simulated {
		r.keepFailures(t)
		return
	}
	if !r.isAsked() {
		return
	}
	failing := &pb.FailingLookUp{Image: t.use.image(), Poll: t.use.poll > 0, Rules: t.use.ruleKeys()}
	if failing.GetPoll() {
		r.reportFailure(t, failing)
	}
	isPushLookedUp := t.state != Idle && !t.Push.GetLocal() && !precedesOptIn(t.Push, t)
	if isPushLookedUp && (!failing.GetPoll() || t.Push.GetImage() != failing.GetImage()) {
		r.reportFailure(t, &pb.FailingLookUp{Image: t.Push.GetImage(), Rules: t.use.ruleKeys()})
	}
}

// keepFailures is for a simulation. That looks nothing up, so what was failing still is, under the rules that apply now.
func (r registry) keepFailures(t *track) {
	for _, stored := range r.in.stored.GetFailingLookUps() {
		isOwn := hasName(t.use.names, stored.GetImage())
		if t.followsVersions() { // It polls the list, and the tags that it finds there.
			isOwn = !isOwn && t.use.isOfRepository(stored.GetImage())
		}
		if isOwn {
			failing := proto.CloneOf(stored)
			failing.Rules = t.use.ruleKeys()
			r.out.Case.FailingLookUps = append(r.out.Case.FailingLookUps, failing)
		}
	}
}

func (r registry) reportFailure(t *track, failing *pb.FailingLookUp) {
	isOfImage := func(other *pb.FailingLookUp) bool { return other.GetImage() == failing.GetImage() }
	// Two of the workload's images may be aliases.
	if r.in.cluster.View.Simulated || slices.ContainsFunc(r.out.Case.GetFailingLookUps(), isOfImage) {
		return
	}
	before := firstOf(r.in.stored.GetFailingLookUps(), isOfImage)
	found := r.tag(failing.GetImage()).GetLookUp()
	switch {
	case found.GetProblem() != "":
		failing.Problem = found.GetProblem() + r.whyAccountsUnread()
	case before == nil:
		return
	case found == nil: // The workload has gained or lost its pull secrets, and it is open whether that helps.
		failing.Problem = before.GetProblem()
	default:
		r.recordLookUp(failing, ledger.Say(ledger.Done, ledger.LookUpRecovered, "%s can be looked up again", failing.GetImage()))
		return
	}
	failing.Since = before.GetSince()
	if before == nil || failing.GetPoll() && !before.GetPoll() {
		failing.Since = timestamppb.New(r.in.clock.now)
		r.recordLookUp(failing, ledger.ForFailingLookUp(failing))
	}
	r.out.Case.FailingLookUps = append(r.out.Case.FailingLookUps, failing)
	if !failing.GetPoll() {
		r.retry(t.Push)
	} else if t.use.poll > retryPollEvery {
		r.watch(&pb.TagWatch{Image: failing.GetImage(), Every: durationpb.New(retryPollEvery), Poll: true})
	}
}

// retry has a push's tag looked up again, so that the report of a failure ends when its cause does, and not with the next push.
func (r registry) retry(push *pb.Push) {
	every := retryFor
	if r.out.waitsUntil(pushes.TakenAt(push).Add(retryFor)) {
		every = retryEvery
	}
	r.watch(&pb.TagWatch{Image: push.GetImage(), Every: durationpb.New(every)})
}

// whyAccountsUnread returns a clause for the end of a problem, if the workload may have pull secrets that nobody knows of.
func (r registry) whyAccountsUnread() string {
	if r.in.cluster.State.GetUsesPullSecrets() && r.in.cluster.KindState(kinds.ServiceAccount).GetProblem() != "" {
		return "; the pull secrets of its ServiceAccount are unknown, since the watcher cannot list ServiceAccounts: see `sexton doctor`"
	}
	return ""
}

func (r registry) recordLookUp(failing *pb.FailingLookUp, verdict *ledger.Verdict) {
	r.out.recordAction(nil, failing.GetRules(), ledger.LookUp, r.in.Ref, verdict)
}

// failingLookUps returns an entry for each tag of the workload that cannot be looked up.
func (p *preview) failingLookUps() (entries []*pb.Entry) {
	for _, failing := range p.out.Case.GetFailingLookUps() {
		entry := p.out.recordAction(nil, failing.GetRules(), ledger.LookUp, p.in.Ref, ledger.ForFailingLookUp(failing))
		entry.Time = failing.GetSince()
		entries = append(entries, entry)
	}
	return entries
}

// unusedPullSecret says that Keel's annotation names a Secret which nobody reads, or returns nil. Of a workload's tracks,
// only one says so.
func (r registry) unusedPullSecret(t *track) []*ledger.Verdict {
	if r.in.optIn().keel().PullSecret == "" || r.in.cluster.State.GetUsesPullSecrets() {
		return nil
	}
	first := firstOf(r.in.optIn().uses(), func(u *use) bool { return u.optedIn && u.useKind == ofImage })
	if first == nil || first.image() != t.use.image() {
		return nil
	}
	return []*ledger.Verdict{ledger.Say(ledger.Skipped, ledger.Unsupported,
		"keel.sh/imagePullSecret is ignored, since the watcher runs without --pull-secrets")}
}
