package refresh

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// `sexton undo` of a pin or a move is a request to the planner, which makes a rollback of it.

// undoTicket stands for the undo of the write that has a stamp.
func undoTicket(in *input, stamp string) string {
	return ledger.ID(ledger.Rollback, in.cluster.Name, in.Ref.GetUid(), stamp)
}

func mayBeUndone(write *pb.Write) bool {
	return !write.GetOnlyRemoved() && write.GetPush().GetRollback() == nil
}

// undoTickets returns the tickets under which an undo may be asked for. The case lists them before any request has come, so that
// none lapses while the cluster is not decided.
func (ws writes) undoTickets(in *input) (tickets []string) {
	for _, write := range filter(ws.made, mayBeUndone) {
		tickets = append(tickets, undoTicket(in, write.GetStamp()))
	}
	return slices.Compact(tickets)
}

// undo implements job.Work.Undo.
func undo(cluster *view.Cluster, entry *pb.Entry) (*job.Undoing, *ledger.Verdict) {
	if !slices.Contains([]string{ledger.Pin, ledger.SetImage, ledger.Refresh}, entry.GetAction()) {
		return nil, nil
	}
	p, whyNot := newPreview(cluster, entry.GetTarget().GetUid())
	if whyNot != nil {
		return nil, ledger.Say(ledger.Skipped, ledger.NotOptedIn,
			"the workload is gone or no longer opted in, so Sexton has no record of what it ran")
	}
	undone := firstOf(p.writes.made, func(write *pb.Write) bool {
		push := write.GetPush()
		return push.GetId() == entry.GetCause() && pushes.TakenAt(push).Equal(entry.GetPushed().AsTime()) && !write.GetOnlyRemoved()
	})
	if undone == nil { // The entry of a write that several causes shared names only the newest.
		undone = firstOf(p.writes.made, func(write *pb.Write) bool { return strings.HasSuffix(write.GetStamp(), " "+entry.GetCause()) })
	}
	switch {
	case undone == nil || undone.GetOnlyRemoved():
		return nil, ledger.Say(ledger.Skipped, ledger.Superseded, "only the last pin or move of a container can be undone")
	case !mayBeUndone(undone):
		return nil, ledger.Say(ledger.Skipped, ledger.AlreadyDone, "it has been rolled back already")
	default:
		return p.planUndo(undone)
	}
}

func (p *preview) planUndo(undone *pb.Write) (*job.Undoing, *ledger.Verdict) {
	var plans, ruleKeys []string
	for _, t := range p.tracks {
		cause := undoOf(p.writes, t, undone.GetStamp(), &pb.Rollback{Requested: true})
		if cause == nil {
			continue
		}
		if _, whyNot := chooseMethod(p.in.Workload, t.use, cause); whyNot != nil {
			return nil, whyNot
		}
		plans = append(plans, "put back "+describeCause(cause))
		ruleKeys = append(ruleKeys, t.use.ruleKeys()...)
	}
	if len(plans) == 0 {
		return nil, ledger.Say(ledger.Skipped, ledger.NoLongerWanted,
			"its image or its opt-in has changed since, and an undo never overwrites that")
	}
	push := undone.GetPush()
	return &job.Undoing{Plan: strings.Join(plans, ", and "), Request: &pb.Ruling{
		Cluster: p.in.cluster.Name, Ticket: undoTicket(p.in, undone.GetStamp()), CaseKey: caseKey(p.in.Ref.GetUid()).Proto(),
		Target: p.in.Ref, TargetUid: p.in.Ref.GetUid(), Action: ledger.Rollback,
		Rules: slices.Compact(slices.Sorted(slices.Values(ruleKeys))),
		Push:  &pb.Push{Id: push.GetId(), Image: push.GetImage(), Digest: push.GetDigest(), Received: push.GetReceived()},
	}}, nil
}

// undoOf returns the cause that takes back a track's part in the write with a stamp, or nil if it had none.
func undoOf(ws writes, t *track, stamp string, rollback *pb.Rollback) *pb.Push {
	own := filter(ws.of(t), func(write *pb.Write) bool { return write.GetStamp() == stamp && mayBeUndone(write) })
	if len(own) == 0 {
		return nil
	}
	return rollbackOf(own[0].GetPush(), own, rollback)
}

// takeUndos begins the rollbacks that operators have asked for since the last decision.
func takeUndos(in *input, out *output, m *memory) {
	for _, write := range filter(m.writes.made, mayBeUndone) {
		ticket := undoTicket(in, write.GetStamp())
		request := in.cluster.Ruling(ticket)
		if !policy.IsRequested(in.cluster, ticket) || proto.Equal(request.GetTime(), write.GetUndone()) {
			continue
		}
		for _, sibling := range filter(m.writes.made, func(other *pb.Write) bool { return other.GetStamp() == write.GetStamp() }) {
			sibling.Undone = request.GetTime()
		}
		if !beginUndo(in, out, m, write.GetStamp(), request) {
			out.record(write.GetPush(), request.GetRules(), ledger.Say(ledger.Skipped, ledger.NoLongerWanted,
				"its image or its opt-in has changed since the undo was asked for"))
		}
	}
}

// beginUndo reports whether any track has something to take back.
func beginUndo(in *input, out *output, m *memory, stamp string, request *pb.Ruling) (found bool) {
	why := ledger.Who(request.GetActor()) + " asked for an undo" + ledger.Because(request.GetNote())
	for _, t := range m.tracks {
		cause := undoOf(m.writes, t, stamp, &pb.Rollback{Why: why, Time: timestamppb.New(in.clock.now), Requested: true})
		if cause == nil {
			continue
		}
		found = true
		if t.isUndo() && t.last.waits {
			continue
		}
		if t.needsFinalEntry() && pushes.Key(t.Push) != pushes.Key(cause) {
			out.report(t, ledger.Say(ledger.Skipped, ledger.Superseded, "%s of an earlier push", why))
		}
		if t.GetFollowing() != nil { // As with a tag that is set by hand, only a newer push moves it again.
			versionFollower{in: in, out: out, track: t}.ignorePushesBefore(in.clock.now)
			t.ignoreListed()
		}
		m.beginRollback(out, t, cause)
	}
	return found
}
