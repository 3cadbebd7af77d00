package answers_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The records in this file are as format 1 has them.

const upgraded = "upgraded"

var (
	upgradeTime = time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)
	deleteKey   = &pb.CaseKey{Job: "reap", Uid: "uid/old"}
	adoptKey    = &pb.CaseKey{Job: "adoption", Uid: "uid"}
	refreshKey  = &pb.CaseKey{Job: refresh.JobName, Uid: "uid"}
)

func formerRuling(kind pb.Ruling_Kind, key *pb.CaseKey, ticket string) *pb.Ruling {
	given := timestamppb.New(upgradeTime.Add(-time.Hour))
	return &pb.Ruling{Cluster: upgraded, Ticket: ticket, Kind: kind, CaseKey: key, TargetUid: "uid", Time: given}
}

func formerRejection(key *pb.CaseKey, ticket string) *pb.Ruling {
	return formerRuling(pb.Ruling_KIND_REJECTED, key, ticket)
}

func formerCase(key *pb.CaseKey, memory *pb.Errand, commands ...*pb.Command) *pb.Case {
	return &pb.Case{
		Cluster: upgraded, Key: key, Subject: &pb.Ref{Uid: "uid"}, Commands: commands,
		Standings: []*pb.Standing{{Id: "shown"}}, Progress: &pb.Case_Errand{Errand: memory},
	}
}

// formerTrack is a track and its standing. Its push, its rule and the standing's id are named after its image.
type formerTrack struct {
	image, reason, ticket, actionTicket string
	phase                               pb.Track_Phase
}

func formerRefresh(tickets []string, tracks ...formerTrack) *pb.Case {
	memory := &pb.Refresh{}
	decided := &pb.Case{
		Cluster: upgraded, Key: refreshKey, Subject: &pb.Ref{Uid: "uid"}, Tickets: tickets, Progress: &pb.Case_Refresh{Refresh: memory},
	}
	for _, track := range tracks {
		memory.Tracks = append(memory.Tracks, &pb.Track{Image: track.image, Phase: track.phase, Push: &pb.Push{Image: track.image}})
		decided.Standings = append(decided.Standings, &pb.Standing{
			Id: "shown-" + track.image, Rules: []string{"RefreshRule/" + track.image}, Reason: track.reason,
			Ticket: track.ticket, ActionTicket: track.actionTicket,
		})
	}
	return decided
}

func ruleInMode(name, mode string) *pb.Object {
	return &pb.Object{
		Cluster: upgraded, Ref: &pb.Ref{ApiVersion: rules.APIVersion, Kind: refresh.RuleKind, Name: name, Uid: name},
		Detail: &pb.Object_Rule{Rule: &pb.Rule{SpecJson: fmt.Sprintf(`{"mode": %q}`, mode)}},
	}
}

func answeredLetter(resolution pb.Outcome_Resolution) *pb.Outcome {
	return &pb.Outcome{Cluster: upgraded, Id: "letter", Entry: &pb.Entry{Result: ledger.Failed}, Resolution: resolution}
}

func TestConvertMakesLastingRefusalsOfThoseFromFormat1(t *testing.T) {
	const settled, running = pb.Track_PHASE_SETTLED, pb.Track_PHASE_RUNNING
	pausedWeb, pausedProxy := formerTrack{image: "web", reason: ledger.Paused}, formerTrack{image: "proxy", reason: ledger.Paused}
	deleting := formerCase(deleteKey, &pb.Errand{Action: ledger.Delete}, &pb.Command{Id: "letter", Action: ledger.Delete})
	rolling := formerRefresh(nil, formerTrack{image: "web", phase: running}, formerTrack{image: "proxy", phase: settled})
	rolling.Commands = []*pb.Command{{Id: "letter", Action: ledger.Rollout}}

	for name, c := range map[string]struct {
		stored []proto.Message
		// want has the kind, the action, the image and the ids of each ruling that is stored afterwards.
		want []string
	}{
		"a rejected delete": {
			[]proto.Message{formerCase(deleteKey, &pb.Errand{Action: ledger.Delete}), formerRejection(deleteKey, "t")},
			[]string{"KIND_REJECTED delete  [shown]"},
		},
		"a rejected delete whose object is no target at present": {
			[]proto.Message{formerRejection(deleteKey, "t")},
			[]string{"KIND_REJECTED delete  []"},
		},
		"a rejected adoption": {
			[]proto.Message{formerCase(adoptKey, &pb.Errand{Action: ledger.Adopt}), formerRejection(adoptKey, "t")},
			[]string{"KIND_REJECTED adopt  [shown]"},
		},
		"an approval stays as it is": {
			[]proto.Message{
				formerCase(deleteKey, &pb.Errand{Action: ledger.Delete}), formerRuling(pb.Ruling_KIND_APPROVED, deleteKey, "t"),
			},
			[]string{"KIND_APPROVED   []"},
		},
		"a rejected refresh that no planner has seen": {
			[]proto.Message{
				formerRefresh([]string{"s", "t"}, formerTrack{image: "proxy", ticket: "s"}, formerTrack{image: "web", ticket: "t"}),
				formerRejection(refreshKey, "t"),
			},
			[]string{"KIND_REJECTED refresh web [shown-web]"},
		},
		"two rejected refreshes of one workload": {
			[]proto.Message{
				formerRefresh([]string{"s", "t"},
					formerTrack{image: "proxy", reason: ledger.RejectedByOperator},
					formerTrack{image: "web", reason: ledger.RejectedByOperator}),
				formerRejection(refreshKey, "s"), formerRejection(refreshKey, "t"),
			},
			[]string{"KIND_REJECTED refresh proxy [shown-proxy]", "KIND_REJECTED refresh web [shown-web]"},
		},
		"a rejected refresh of a workload that is protected since": {
			[]proto.Message{
				formerRefresh([]string{"t"}, formerTrack{image: "web", reason: ledger.Protected}), formerRejection(refreshKey, "t"),
			},
			[]string{"KIND_REJECTED refresh web [shown-web]"},
		},
		"one of two paused refreshes is rejected": {
			[]proto.Message{formerRefresh([]string{"s", "t"}, pausedProxy, pausedWeb), formerRejection(refreshKey, "t")},
			[]string{"KIND_REJECTED refresh web [shown-web]"},
		},
		"the same, and the other needs no approval": {
			[]proto.Message{
				ruleInMode("proxy", "Enforce"), ruleInMode("web", "Approve"),
				formerRefresh([]string{"t"}, pausedProxy, pausedWeb), formerRejection(refreshKey, "t"),
			},
			[]string{"KIND_REJECTED refresh web [shown-web]"},
		},
		"the same, and nothing tells which": {
			[]proto.Message{formerRefresh([]string{"t"}, pausedProxy, pausedWeb), formerRejection(refreshKey, "t")},
			[]string{"KIND_REJECTED refresh proxy [shown-proxy]", "KIND_REJECTED refresh web [shown-web]"},
		},
		"a rejected refresh that a newer push has overtaken": {
			[]proto.Message{formerRefresh([]string{"newer"}, formerTrack{image: "web", ticket: "newer"}), formerRejection(refreshKey, "t")},
			nil,
		},
		"a refresh that was rejected after it had begun": {
			[]proto.Message{formerRefresh(nil, formerTrack{image: "web", phase: settled, reason: ledger.RejectedByOperator})},
			[]string{"KIND_REJECTED refresh web [shown-web]"},
		},
		"a dropped refresh": {
			[]proto.Message{formerRefresh(nil, formerTrack{image: "web", phase: settled, reason: ledger.Dropped})},
			[]string{"KIND_DROPPED refresh web [shown-web]"},
		},
		"a dropped refresh that was taken back just before a failover": {
			[]proto.Message{formerRefresh(nil, formerTrack{image: "web", phase: settled, reason: ledger.Dropped, actionTicket: "t"})},
			nil,
		},
		"a dropped refresh that no planner has seen": {
			[]proto.Message{rolling, answeredLetter(pb.Outcome_RESOLUTION_DROP)},
			[]string{"KIND_DROPPED refresh web [letter]"},
		},
		"a dropped delete": {
			[]proto.Message{formerCase(deleteKey, &pb.Errand{Action: ledger.Delete, Wish: "w", Dropped: true})},
			[]string{"KIND_DROPPED delete  [shown]"},
		},
		"a dropped delete that no planner has seen": {
			[]proto.Message{deleting, answeredLetter(pb.Outcome_RESOLUTION_DROP)},
			[]string{"KIND_DROPPED delete  [letter]"},
		},
		"a dead letter that is to be retried": {[]proto.Message{deleting, answeredLetter(pb.Outcome_RESOLUTION_RETRY)}, nil},
		"an unanswered dead letter":           {[]proto.Message{deleting, answeredLetter(pb.Outcome_RESOLUTION_UNSPECIFIED)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			records := answers.Convert(clusterWith(c.stored), upgradeTime)
			// A planner may crash after any of the records, and the next one converts what is left.
			for crashAfter := range len(records) + 1 {
				log := slices.Concat(c.stored, records[:crashAfter])
				converted := clusterWith(slices.Concat(log, answers.Convert(clusterWith(log), upgradeTime)))
				if got := describeRulings(converted); !slices.Equal(got, c.want) {
					t.Errorf("with a crash after %d records: got %q, want %q", crashAfter, got, c.want)
				}
				if more := answers.Convert(converted, upgradeTime); len(more) > 0 {
					t.Errorf("with a crash after %d records, this is left to convert: %v", crashAfter, more)
				}
			}
		})
	}
}

func TestAConvertedRejectionHoldsUnderAnyRuleAndItsIDTakesItBack(t *testing.T) {
	log := []proto.Message{formerCase(deleteKey, &pb.Errand{Action: ledger.Delete}), formerRejection(deleteKey, "t")}
	log = append(log, answers.Convert(clusterWith(log), upgradeTime)...)
	action := policy.Action{Case: view.KeyOf(deleteKey), Name: ledger.Delete, Rules: []string{"ReapRule/old"}}
	const want = "an operator rejected it at 2026-05-01T11:00:00Z; `sexton approve shown` takes that back"
	if got := action.Refused(clusterWith(log)); got == nil || got.Message != want {
		t.Fatalf("got %v, want %q", got, want)
	}

	selection := answers.Select(clusterWith(log), answers.Request{Approve: true, IDs: []string{"shown"}})
	approval := &pb.Answer{Cluster: upgraded, Kind: pb.Ruling_KIND_APPROVED, TakesBack: selection.TakesBack, Rulings: selection.Rulings()}
	records, _ := answers.Fold(clusterWith(log), approval)
	if got := action.Refused(clusterWith(slices.Concat(log, records))); got != nil {
		t.Errorf("after the approval: %v", got)
	}
}

func clusterWith(records []proto.Message) *view.Cluster {
	state := jobs.All.NewView()
	for _, record := range records {
		state.Apply(record)
	}
	return state.Cluster(upgraded)
}

func describeRulings(cluster *view.Cluster) (lines []string) {
	for ruling := range cluster.Rulings() {
		image := ruling.GetPush().GetImage()
		lines = append(lines, fmt.Sprintf("%s %s %s %v", ruling.GetKind(), ruling.GetAction(), image, ruling.GetIds()))
	}
	slices.Sort(lines)
	return lines
}
