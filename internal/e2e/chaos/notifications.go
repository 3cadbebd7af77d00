package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// These are keys of Result.Moves.
const (
	Notifications        = "notifications taken"
	DelayedNotifications = "notifications taken after a refusal"
)

// neverTold begins the problem of an entry that a channel has not heard of.
const neverTold = "never told"

// judgeNotifications waits until each channel has been told what the ledger has for it now.
func (r *run) judgeNotifications(ctx context.Context) error {
	began := time.Now()
	var entries []*pb.Entry
	err := rig.Eventually(ctx, func() (err error) {
		entries, err = r.readLedger(ctx)
		return err
	})
	if err != nil {
		return err
	}
	for {
		got := r.receiver.All()
		if err := errors.Join(examineTeam(got), r.examineRepeats(got)); err != nil {
			return r.report(ctx, []error{err}, began)
		}
		problems := r.examineChannels(entries, got)
		if len(problems) == 0 {
			r.countNotifications(got)
			r.say("all was told %s later: %d notifications", time.Since(began).Round(100*time.Millisecond), r.result.Moves[Notifications])
			return nil
		}
		if ctx.Err() != nil || time.Since(began) > r.Patience {
			return r.report(ctx, problems, began)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// examineTeam finds a word about another namespace in what was sent to the team's channel.
func examineTeam(got []rig.Notification) error {
	isForeign := func(entry rig.Entry) bool { return entry.Target.Namespace != otherNamespace }
	for _, n := range got {
		if n.Channel == teamChannel && (slices.ContainsFunc(n.Data.Entries, isForeign) || strings.Contains(n.Body, namespace)) {
			return fmt.Errorf("a team was told of another: %.2000s", n.Body)
		}
	}
	return nil
}

// examineRepeats demands that whatever is sent again has the same id and the same body, whether or not it was taken.
func (r *run) examineRepeats(got []rig.Notification) error {
	// Each is filed under its id, and under its stretch of the ledger. If NATS serves an entry late, the stretch that is read
	// again is a longer one, and so no repeat.
	first := map[string]rig.Notification{}
	for _, n := range got {
		if len(n.Data.Entries) == 0 {
			return fmt.Errorf("a notification has no entries: %.2000s", n.Body)
		}
		if r.isWiped(n.Time) { // A restored ledger goes on differently.
			continue
		}
		for _, key := range []string{n.ID, fmt.Sprint(n.Channel, " ", n.Data.Entries[0].ID, " ", n.Data.Count)} {
			if earlier, isRepeat := first[key]; isRepeat && (earlier.ID != n.ID || earlier.Body != n.Body) {
				return fmt.Errorf("a repeat differs: it was sent as\n%.2000s\nand as\n%.2000s", earlier.Body, n.Body)
			}
			first[key] = n
		}
	}
	return nil
}

func (r *run) examineChannels(entries []*pb.Entry, got []rig.Notification) (problems []error) {
	for _, c := range channels {
		if err := r.examineChannel(c, entries, got); err != nil {
			problems = append(problems, err)
		}
	}
	if !slices.ContainsFunc(got, func(n rig.Notification) bool { return n.Channel == rig.DeadChannel }) {
		problems = append(problems, errors.New("the dead channel has not been tried"))
	}
	return problems
}

// examineChannel demands that a channel has taken each of its entries. A notification lists only its first entries, so the
// others can only be counted.
func (r *run) examineChannel(c channel, entries []*pb.Entry, got []rig.Notification) error {
	listed, counted := map[string]bool{}, map[string]bool{}
	unlisted := 0
	for _, n := range got {
		if n.Channel != c.name || n.Status != http.StatusOK || r.isWiped(n.Arrived) || counted[n.ID] {
			continue
		}
		counted[n.ID] = true
		unlisted += n.Data.Count - len(n.Data.Entries)
		for _, entry := range n.Data.Entries {
			listed[entry.ID] = true
		}
	}
	untold := slices.DeleteFunc(r.dueEntries(c, entries, listed), func(e *pb.Entry) bool { return listed[e.GetId()] })
	if len(untold) <= unlisted {
		return nil
	}
	last := untold[len(untold)-1]
	return fmt.Errorf("%s: the channel %s lacks %d entries; the last that it was not shown is the %s of %s at %s", neverTold,
		c.name, len(untold)-unlisted, last.GetAction(), last.GetTarget().GetName(), last.GetTime().AsTime().Local().Format(clock))
}

// dueEntries returns the entries that a channel must have been told of by now.
func (r *run) dueEntries(c channel, entries []*pb.Entry, listed map[string]bool) (due []*pb.Entry) {
	// With its data the bus loses each channel's place. That has to be found again by the time that the faults have ended.
	hasPlace := false
	for _, entry := range entries {
		entered := entry.GetTime().AsTime()
		hasPlace = hasPlace || entered.After(r.placesFound) || listed[entry.GetId()] && !r.isWiped(entered)
		if hasPlace && c.selects(entry) {
			due = append(due, entry)
		}
	}
	// A push's entries may wait for its rollouts for minutes, unless another entry follows them.
	for len(due) > 0 && due[len(due)-1].GetPushed() != nil {
		due = due[:len(due)-1]
	}
	return due
}

func (r *run) countNotifications(got []rig.Notification) {
	refused, taken, delayed := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, n := range got {
		if n.Status != http.StatusOK {
			refused[n.ID] = true
			continue
		}
		taken[n.ID] = true
		if refused[n.ID] {
			delayed[n.ID] = true
		}
	}
	r.result.Moves[Notifications], r.result.Moves[DelayedNotifications] = len(taken), len(delayed)
}
