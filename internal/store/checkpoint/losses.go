package checkpoint

import (
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Losses says what the store has lost since the earlier checkpoint, or returns "". The census must have reached a message
// that was stored after that checkpoint was read.
func (c *Census) Losses(extents []*pb.Extent) string {
	if c.earlier == nil || c.wasEmptied(extents) {
		return ""
	}
	var lost []string
	if c.reused && c.lastSurvivor.IsZero() {
		lost = append(lost, "all of its state")
	} else if c.reused {
		lost = append(lost, "its state from "+c.lastSurvivor.UTC().Format(time.RFC3339)+" on")
	}
	for _, tally := range c.earlier.GetTallies() {
		if loss := c.lossOf(tally); loss != "" {
			lost = append(lost, loss)
		}
	}
	for _, then := range c.earlier.GetExtents() {
		if missing := missingFrom(then, find(extents, then.GetStream())); missing > 0 {
			lost = append(lost, portion(streamNouns[then.GetStream()], missing, then.GetMessages()))
		}
	}
	if len(lost) == 0 {
		return ""
	}
	return "it has lost " + strings.Join(lost, ", ")
}

// wasEmptied reports whether every stream was made anew. That is no damage, but a fresh start.
func (c *Census) wasEmptied(extents []*pb.Extent) bool {
	return c.lastSurvivor.IsZero() && len(c.earlier.GetExtents()) > 0 && !slices.ContainsFunc(c.earlier.GetExtents(), func(then *pb.Extent) bool {
		return find(extents, then.GetStream()).GetCreated().AsTime().Equal(then.GetCreated().AsTime())
	})
}

func (c *Census) lossOf(then *pb.Tally) string {
	now := c.sorts[then.GetSort()]
	if now == nil { // A later release counted it.
		return ""
	}
	excused := now.removals + c.unseen
	switch count := uint64(len(now.sequences)) + excused; {
	case then.GetSort() == "controls" && now.sum < then.GetSequences(): // That record is never removed.
		return nouns[then.GetSort()]
	case count < then.GetCount():
		return portion(nouns[then.GetSort()], then.GetCount()-count, then.GetCount())
	case now.sum+excused*c.earlier.GetPosition() < then.GetSequences():
		return "the latest changes to " + nouns[then.GetSort()]
	default:
		return ""
	}
}

func portion(noun string, lost, of uint64) string {
	if lost == of {
		return fmt.Sprintf("%s (all %d)", noun, of)
	}
	return fmt.Sprintf("%s (at least %d of %d)", noun, lost, of)
}

var streamNouns = map[string]string{
	"SEXTON_HISTORY": "past facts in history", "SEXTON_LEDGER": "ledger entries", "SEXTON_COPIES": "copies for `sexton undo`",
}

func find(extents []*pb.Extent, stream string) *pb.Extent {
	for _, extent := range extents {
		if extent.GetStream() == stream {
			return extent
		}
	}
	return nil
}

// missingFrom returns how many of a stream's messages are gone, at the least, that neither age nor the budget has taken.
func missingFrom(then, now *pb.Extent) uint64 {
	if now == nil || then.GetReplicated() || now.GetReplicated() || then.GetMessages() == 0 {
		return 0
	}
	retention := min(then.GetRetention().AsDuration(), now.GetRetention().AsDuration())
	expiredUpTo := now.GetTime().AsTime().Add(-retention)
	if !then.GetLastTime().AsTime().After(expiredUpTo) {
		return 0
	}
	expected := then.GetMessages()
	mayHaveDropped := then.GetNearLimit() || now.GetNearLimit() || !then.GetFirstTime().AsTime().After(expiredUpTo)
	if mayHaveDropped && now.GetMessages() > 0 && now.GetFirst() > then.GetFirst() {
		expected -= min(expected, now.GetFirst()-then.GetFirst())
	}
	// New messages hide a loss, so they are left out where that is known. A copy may take the place of an earlier one.
	remaining := now.GetMessages()
	if now.GetLast() > then.GetLast() && then.GetStream() != "SEXTON_COPIES" {
		remaining -= min(remaining, now.GetLast()-then.GetLast())
	}
	return expected - min(expected, remaining)
}
