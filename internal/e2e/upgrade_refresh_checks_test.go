package e2e_test

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file judges the refreshes of an upgrade by the store, the API server's audit log and the ledger.

// writesByRow returns Sexton's writes that have taken effect.
func (u *refreshUpgrade) writesByRow() map[string][]sandbox.Write {
	u.Helper()
	writes := map[string][]sandbox.Write{}
	for _, write := range u.changes() {
		if write.Code < http.StatusMultipleChoices {
			writes[appOf(write.Name)] = append(writes[appOf(write.Name)], write)
		}
	}
	return writes
}

// positions reads the store of the process that has the bus. Each workload has one track.
func (u *refreshUpgrade) positions(server *rig.Process) map[string]position {
	u.Helper()
	store, err := bus.Connect(bus.Options{URL: "nats://" + server.NATS}, bus.User{Service: services.Gateway}, slog.New(slog.DiscardHandler))
	u.must(err)
	defer store.Close()
	u.must(store.AwaitStreams(u.Context()))
	succeeded := map[string]bool{}
	u.must(bus.Scan(u.Context(), store, bus.Outcomes(""), func(outcome *pb.Outcome) {
		succeeded[outcome.GetId()] = outcome.GetEntry().GetResult() == "done"
	}))

	writes := u.writesByRow()
	positions := map[string]position{}
	u.must(bus.Scan(u.Context(), store, bus.Cases(""), func(stored *pb.Case) {
		if len(stored.GetRefresh().GetTracks()) != 1 {
			return
		}
		name := stored.GetSubject().GetName()
		positions[name] = position{
			state:    refresh.StateOf(stored, 0),
			reason:   stored.GetStandings()[0].GetReason(),
			writes:   len(writes[name]),
			unfolded: slices.ContainsFunc(stored.GetCommands(), func(command *pb.Command) bool { return succeeded[command.GetId()] }),
		}
	}))
	return positions
}

func (u *refreshUpgrade) checkPositions(server *rig.Process, rows []*refreshRow, want func(*refreshRow) position) (err error) {
	u.Helper()
	positions := u.positions(server)
	for _, row := range rows {
		got := positions[row.name]
		if got.writes > row.method.writes() { // No wait can mend this.
			u.Fatalf("%s is at %+v, and its whole refresh takes only %d writes", row.name, got, row.method.writes())
		}
		if got != want(row) {
			err = errors.Join(err, fmt.Errorf("%s is at %+v, want %+v", row.name, got, want(row)))
		}
	}
	return err
}

func (u *refreshUpgrade) awaitPositions(server *rig.Process, rows []*refreshRow, want func(*refreshRow) position) {
	u.Helper()
	u.eventually(func() error { return u.checkPositions(server, rows, want) })
}

// awaitTheEnd waits until each refresh that had not failed has succeeded, and Sexton has nothing more to do.
func (u *refreshUpgrade) awaitTheEnd() {
	u.eventually(func() error {
		u.letPodsGetReady()
		return u.checkPositions(u.sexton, u.rows, func(row *refreshRow) position {
			if row.endsWith != "" {
				return row.rests
			}
			return position{state: refresh.Refreshed, reason: "Refreshed", writes: row.method.writes()}
		})
	})
	u.awaitIdle()
	for _, row := range u.rowsWhere(func(row *refreshRow) bool { return row.endsWith == "" }) {
		u.expectBuild("v2", u.apps[row.name])
	}
}

// expectEachWriteOnce demands that both programs together have patched each template once, and removed each stale pod once.
func (u *refreshUpgrade) expectEachWriteOnce() {
	writes := u.writesByRow()
	for _, row := range u.rows {
		var got []string
		for _, write := range writes[row.name] {
			got = append(got, cmp.Or(write.Subresource, write.Verb)+" "+write.Name)
		}
		removal := "eviction "
		if row.method.app.Refresh == "delete" {
			removal = "delete "
		}
		want := times(row.method.patches, "patch "+row.name)
		for _, pod := range u.stalePods[row.name][:row.method.removals] {
			want = append(want, removal+pod.Name)
		}
		if !slices.Equal(sorted(got), sorted(want)) {
			u.Errorf("for %s Sexton wrote %q, want %q", row.name, got, want)
		}
	}
}

// expectEachEntryOnce demands that the ledger has one entry for each write, and one verdict on each refresh.
func (u *refreshUpgrade) expectEachEntryOnce() {
	writes, verdicts := map[string]int{}, map[string][]string{}
	for _, entry := range u.entries("log", "-n", u.ns, "--limit", "0") {
		name := appOf(entry.Target.Name)
		switch entry.Action {
		case "rollout", "pin", "evict", "delete":
			if entry.Result == "done" {
				writes[name]++
			}
		case "refresh":
			if entry.Result == "done" || entry.Result == "failed" {
				verdicts[name] = append(verdicts[name], entry.Result+" "+entry.Reason)
			}
		}
	}
	for _, row := range u.rows {
		if want := row.method.writes(); writes[row.name] != want {
			u.Errorf("the ledger has %d writes for %s, want %d", writes[row.name], row.name, want)
		}
		if want := cmp.Or(row.endsWith, "done Refreshed"); !slices.Equal(verdicts[row.name], []string{want}) {
			u.Errorf("the ledger has the verdicts %q on %s, want %q", verdicts[row.name], row.name, want)
		}
	}
}
