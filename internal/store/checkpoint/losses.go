package checkpoint

import (
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Losses says what the store has lost since the earlier checkpoint, or returns "". The count must have reached a message
// that was stored after that checkpoint was read.
func (c *Counter) Losses(extents []*pb.Extent) string {
	if c.earlier == nil || c.wasEmptied(extents) {
		return ""
	}
	var lost []string
	if c.reused && c.lastSurvivor.IsZero() {
		lost = append(lost, "all of its state")
	} else if c.reused {
		lost = append(lost, "its state from "+c.lastSurvivor.UTC().Format(time.RFC3339)+" on")
	}
	for _, then := range c.earlier.GetTallies() {
		if loss := c.lossOf(then); loss != "" {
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
func (c *Counter) wasEmptied(extents []*pb.Extent) bool {
	isSameStream := func(then *pb.Extent) bool {
		return find(extents, then.GetStream()).GetCreated().AsTime().Equal(then.GetCreated().AsTime())
	}
	earlier := c.earlier.GetExtents()
	return c.lastSurvivor.IsZero() && len(earlier) > 0 && !slices.ContainsFunc(earlier, isSameStream)
}

// lossOf says what has been lost of one sort of record, or returns "".
func (c *Counter) lossOf(then *pb.Tally) string {
	now := c.tallies[then.GetSort()]
	if now == nil { // Only a later release counts this sort.
		return ""
	}
	noun := nouns[then.GetSort()]
	// Each removal accounts for one record, whose sequence was at most the earlier checkpoint's position.
	removed := now.removals + c.unseen
	count := uint64(len(now.sequences)) + removed
	sum := now.sum + removed*c.earlier.GetPosition()
	switch {
	case then.GetSort() == "controls" && now.sum < then.GetSequences(): // That record is never removed.
		return noun
	case count < then.GetCount():
		return portion(noun, then.GetCount()-count, then.GetCount())
	case sum < then.GetSequences():
		return "the latest changes to " + noun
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

// missingFrom returns the least number of a stream's messages that are gone although neither the retention nor the budget
// has taken them. It is 0 for a replicated stream, since the answer may be from a replica that lags.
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
	// Messages that were added since would hide a loss, so they are not counted. For the copies their number is not known,
	// since a copy may take the place of an earlier one.
	remaining := now.GetMessages()
	if now.GetLast() > then.GetLast() && then.GetStream() != "SEXTON_COPIES" {
		remaining -= min(remaining, now.GetLast()-then.GetLast())
	}
	return expected - min(expected, remaining)
}
