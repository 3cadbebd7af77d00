package refresh

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file lets `plan`, `backtest` and `why` look further ahead than the next command.

func (d *decision) foresee(t *track, action string, target *pb.Ref, verdict *ledger.Verdict) *pb.Entry {
	d.record(t, action, target, verdict)
	return d.plan.Notes[len(d.plan.Notes)-1].Entry
}

func revisit(cluster *view.Cluster, uid string) *decision {
	w := gather(cluster, uid, cluster.Case(view.Key{Job: JobName, UID: uid}))
	if w == nil || w.Namespace == nil {
		return nil
	}
	return newDecision(cluster, w, cluster.View.Now)
}

// Intended returns all that a workload's refresh has yet to write, if one is under way and nothing holds it.
func Intended(cluster *view.Cluster, uid string) (actions []*pb.Entry) {
	d := revisit(cluster, uid)
	if d == nil || len(d.running()) == 0 || d.written() || slices.ContainsFunc(d.running(), func(t *track) bool { return d.hold(t) != nil }) {
		return nil
	}
	cause, targets := newest(d.running()), []*pb.Ref{d.Ref}
	if !writesTemplate(d.action()) {
		targets = nil
		for _, pod := range d.takeCensus().old {
			targets = append(targets, pod.GetRef())
		}
	}
	for _, target := range targets {
		actions = append(actions, d.foresee(cause, d.action(), target, wouldBe(d.action(), cause.Push)))
	}
	return actions
}

func wouldBe(action string, push *pb.Push) *ledger.Verdict {
	return ledger.Say(ledger.DryRun, reasonFor(push), "would be %s %s", pastTense[action], describePush(push))
}

// Finished returns a case as it would be once its refresh had ended.
func Finished(decided *pb.Case) *pb.Case {
	done := proto.CloneOf(decided)
	done.Commands, done.Occupies, done.GetRefresh().Attempt = nil, nil, nil
	for i, t := range done.GetRefresh().GetTracks() {
		if t.Phase == running {
			t.Phase, done.Standings[i].Result, done.Standings[i].Reason = settled, ledger.Done, reasonFor(t.GetPush())
		}
	}
	return done
}

// Outlook says what the next push of each of a workload's images would do, and the next change of its sources.
func Outlook(cluster *view.Cluster, uid string) (entries []*pb.Entry) {
	d := revisit(cluster, uid)
	if d == nil {
		object, message := cluster.Object(uid), notOptedIn.Message
		if strings.EqualFold(refreshValue(object.GetAnnotations()), never) {
			message = "it opts out with " + annotation.Refresh + "=never, as an annotation or a label"
		}
		return []*pb.Entry{{Action: ledger.Refresh, Target: object.GetRef(), Result: ledger.Skipped, Reason: ledger.NotOptedIn, Message: message}}
	}
	add := func(keys []string, verdict *ledger.Verdict) {
		entries = append(entries, d.foresee(&track{Track: &pb.Track{}, standing: &pb.Standing{Rules: keys}}, ledger.Refresh, d.Ref, verdict))
	}
	for _, notice := range d.notices() {
		add(nil, notice)
	}
	for _, u := range d.uses() {
		action, skip := d.method(u, &pb.Push{Digest: "any"})
		if hold := cmp.Or(d.Hold(u.common()), policy.NeedsApproval(u.common())); hold != nil {
			action += ", but " + hold.Message
		}
		switch {
		case !u.optedIn && u.isConfig():
			add(nil, ledger.Say(ledger.Skipped, ledger.NotOptedIn, "%s for changes of its ConfigMaps and Secrets", notOptedIn.Message))
		case !u.optedIn:
			add(nil, ledger.Say(ledger.Skipped, ledger.NotOptedIn, "%s for %s", notOptedIn.Message, u.image()))
		case skip != nil:
			add(u.ruleKeys(), skip)
		case u.isConfig():
			add(u.ruleKeys(), ledger.Say(ledger.Waiting, ledger.NextChange, "the next change of %s would lead to: %s", d.describeSources(), action))
		default:
			add(u.ruleKeys(), ledger.Say(ledger.Waiting, ledger.NextPush, "the next push of %s would lead to: %s", u.image(), action))
		}
	}
	for _, container := range d.spec().GetContainers() {
		if container.GetDigest() != "" && !container.GetPinnedBySexton() {
			add(nil, ledger.Say(ledger.Skipped, ledger.PinnedByUser, "container %s names a digest that Sexton did not write", container.GetName()))
		}
	}
	return entries
}

func (d *decision) describeSources() string {
	wanted := slices.DeleteFunc(d.followedSources(), func(source string) bool {
		kind, namespace, name := kinds.SplitSource(source)
		fact := cmp.Or(d.cluster.Named(kind, namespace, name), &pb.Object{Ref: &pb.Ref{Kind: kind, Name: name}})
		return !d.reloadsFor(fact) || kind == kinds.Secret && !d.cluster.State.GetWatchesSecrets()
	})
	return fmt.Sprintf("%.500s", cmp.Or(strings.Join(wanted, ", "), "a source that it asks for, of which there is none at present,"))
}

// Reloaded names the workloads that follow the changes of a ConfigMap or a Secret, sorted.
func Reloaded(cluster *view.Cluster, source *pb.Object) (workloads []string) {
	if source.GetContents() == nil {
		return nil
	}
	ref := source.GetRef()
	affected{cluster, func(uid string) {
		d := revisit(cluster, uid)
		if d != nil && d.reloadsFor(source) && slices.ContainsFunc(d.tracks, func(t *track) bool {
			return t.GetSources()[kinds.Source(ref.GetKind(), ref.GetNamespace(), ref.GetName())] != nil
		}) {
			workloads = append(workloads, ledger.Describe(d.Ref))
		}
	}}.object(source)
	return slices.Compact(slices.Sorted(slices.Values(workloads)))
}
