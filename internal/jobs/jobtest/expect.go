package jobtest

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The methods in this file look at what the planner has decided, and answer its commands as a worker does.

// Log returns every record so far.
func (w *World) Log() []proto.Message { return slices.Clone(w.log) }

// Stored returns how many records the log has.
func (w *World) Stored() int { return len(w.log) }

// Cases counts the cluster's cases.
func (c *Cluster) Cases() int {
	c.Settle()
	return len(slices.Collect(c.agenda.View.Cluster(c.Name).Cases()))
}

// Commands returns the cluster's unfinished commands.
func (c *Cluster) Commands() []*pb.Command {
	c.t.Helper()
	c.Settle()
	return agenda.Unfinished(c.agenda.View.Cluster(c.Name))
}

// Expect demands just these unfinished commands, as "action name", with the owner's name for an adoption or a release.
func (c *Cluster) Expect(want ...string) {
	c.t.Helper()
	var got []string
	for _, command := range c.Commands() {
		line := command.GetAction() + " " + command.GetTarget().GetName()
		if owner := command.GetAdoption().GetOwner(); owner != nil {
			line += " " + owner.GetName()
		}
		got = append(got, line)
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		c.t.Fatalf("the commands are %q, want %q; the ledger has %q", got, want, c.Ledger)
	}
}

// ExpectLedger demands that the planner has recorded just these lines, in any order.
func (w *World) ExpectLedger(want ...string) {
	w.t.Helper()
	w.Settle()
	if !slices.Equal(slices.Sorted(slices.Values(w.Ledger)), slices.Sorted(slices.Values(want))) {
		w.t.Fatalf("the ledger has %q, want %q", w.Ledger, want)
	}
}

// Answer publishes a worker's outcome for a command.
func (w *World) Answer(command *pb.Command, result string, resolution pb.Outcome_Resolution) {
	w.Apply(&pb.Outcome{
		Id:         command.GetId(),
		Cluster:    command.GetCluster(),
		CaseKey:    command.GetCaseKey(),
		Persists:   command.GetPersists(),
		Resolution: resolution,
		Entry:      ledger.ForCommand(command, &ledger.Verdict{Result: result, Reason: command.GetReason()}),
	})
}

// Finish publishes that commands are done.
func (w *World) Finish(commands ...*pb.Command) {
	for _, command := range commands {
		w.Answer(command, ledger.Done, pb.Outcome_RESOLUTION_UNSPECIFIED)
	}
}

// View returns the planner's view of the cluster, once it has come to rest.
func (c *Cluster) View() *view.Cluster {
	c.Settle()
	return c.agenda.View.Cluster(c.Name)
}

// ExpectShown demands that operators are shown just these actions to answer, as "name reason" and in the order of the names.
func (c *Cluster) ExpectShown(want ...string) {
	c.t.Helper()
	c.Settle()
	var got []string
	for _, question := range c.Questions() {
		got = append(got, question.Shown.GetTarget().GetName()+" "+question.Shown.GetReason())
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("operators are shown %q, want %q", got, want)
	}
}

// ExpectNothingNewAfterFailover demands that a new planner comes to the decisions that are stored.
func (w *World) ExpectNothingNewAfterFailover() {
	w.t.Helper()
	stored := w.Stored()
	w.Failover()
	w.Settle()
	if w.Stored() != stored {
		w.t.Fatalf("a new planner stored %d records", w.Stored()-stored)
	}
}
