package bus

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// The budget gives history, the ledger and the copies a limit each, so that half of the room stays for the state, which
// holds pushes and pauses. History and the ledger then drop their oldest messages. The copies refuse new ones, so that
// deletes wait and whatever was deleted can be undone for the whole retention.

const (
	// LeastStorage is the smallest budget that can be chosen.
	LeastStorage = 16 << 20
	// firstStorage is the most that a budget starts with if none is given. It grows with the streams, so that Sexton does
	// not reserve half of a large server that it shares.
	firstStorage = 16 << 30

	// fixedSizes is the room for the small streams that have no share.
	fixedSizes = 2 << 20

	probeStream = "SEXTON_PROBE"
)

// share is a stream's part of the budget.
type share struct {
	percent int64
	// givesWay is set if the stream always has a limit. The others have one only where the account demands it.
	givesWay bool
}

var shares = map[string]share{
	historyStream: {20, true}, ledgerStream: {15, true}, copiesStream: {15, true},
	stateStream: {35, false}, commandsStream: {5, false},
}

// usage is what a stream holds and may hold, in bytes. A limit of 0 is none.
type usage struct {
	held, limit int64
}

func usageOf(info *jetstream.StreamInfo) usage {
	if info == nil {
		return usage{}
	}
	return usage{held: int64(info.State.Bytes), limit: max(info.Config.MaxBytes, 0)}
}

func (u usage) isFilling() bool { return u.limit > 0 && u.held > u.limit/4*3 }

// isFull allows for the room that is too small for the next message.
func (u usage) isFull() bool {
	return u.limit > 0 && u.held > max(u.limit/2, min(usable(u.limit), u.limit-copyPart))
}

// budget is all that decides the streams' limits.
type budget struct {
	// bytes is 0 if the room is unknown, or need not be known.
	bytes int64
	// chosen is set if an operator gave it. Otherwise it lowers no limit, since room may be short for only a moment.
	chosen  bool
	account jetstream.AccountLimits
}

// limit returns a stream's limit. It is never less than the stream holds.
func (b budget) limit(of share, now usage) int64 {
	if !of.givesWay && !b.account.MaxBytesRequired {
		return 0
	}
	if b.bytes == 0 {
		return now.limit
	}
	limit := b.bytes / 100 * of.percent
	if most := b.account.StoreMaxStreamBytes; most > 0 {
		limit = min(limit, most)
	}
	switch least := now.held + now.held/8; {
	case now.limit == 0:
		return max(limit, least)
	case b.chosen:
		return max(limit, min(now.limit, least))
	default:
		return max(limit, now.limit)
	}
}

// findBudget measures the room only if a stream has no limit, one as small as a restore sets, or is about to reach it.
func (b *Bus) findBudget(ctx context.Context, layout Layout, existing streamInfos) (budget, error) {
	account, err := b.js.AccountInfo(ctx)
	if err != nil {
		return budget{}, fmt.Errorf("asking for the account's limits: %w", b.explain(opening, err))
	}
	tier, copies := account.Tier, int64(layout.Replicas)
	if own, tiered := account.Tiers[fmt.Sprint("R", layout.Replicas)]; tiered {
		tier, copies = own, 1 // Only an account without tiers counts each replica.
	}
	found := budget{bytes: layout.Storage, chosen: layout.Storage > 0, account: tier.Limits}
	wanted, reserved, needed := int64(firstStorage), int64(0), false
	for name, share := range shares {
		now := usageOf(existing[name])
		if reserved += now.limit; share.givesWay || tier.Limits.MaxBytesRequired {
			wanted, needed = max(wanted, 2*now.held/share.percent*100), needed || now.limit < 4*restoreHeadroom || now.isFilling()
		}
	}
	if found.chosen || !needed {
		return found, nil
	}
	if tier.Limits.MaxStore > 0 {
		wanted = min(wanted, tier.Limits.MaxStore/copies-(int64(tier.ReservedStore)-reserved))
	}
	room, err := b.room(ctx, layout, tier.Limits, wanted, reserved)
	if room >= 2*fixedSizes {
		found.bytes = room - fixedSizes
	}
	return found, err
}

// room returns how many of the wanted bytes each server has for Sexton, or 0 if that cannot be told.
func (b *Bus) room(ctx context.Context, layout Layout, account jetstream.AccountLimits, wanted, reserved int64) (int64, error) {
	if b.embedded != nil {
		return min(wanted, b.embedded.room()), nil
	}
	// A server tells no client its limit. It does refuse to create a stream that would not fit.
	if err := b.js.DeleteStream(ctx, probeStream); err != nil && !IsMissing(err) {
		return 0, fmt.Errorf("measuring the room on NATS: %w", b.explain(opening, err))
	}
	for room := wanted; room > reserved && room >= 2*fixedSizes; room = room / 8 * 7 {
		size := room - reserved
		if most := account.StoreMaxStreamBytes; most > 0 && size > most {
			if account.MaxStore > 0 { // Then the account's own limit has to do.
				return wanted, nil
			}
			continue
		}
		_, err := b.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: probeStream, Description: "Measures the room for Sexton, and is deleted at once",
			MaxBytes: size, Replicas: layout.Replicas,
		})
		switch {
		case err == nil:
			_ = b.js.DeleteStream(context.WithoutCancel(ctx), probeStream) // The upkeep deletes one that stays.
			return room, nil
		case errorCode(err) == codeTooManyStreams:
			return 0, nil
		case !lacksRoom(err):
			return 0, fmt.Errorf("measuring the room on NATS: %w", b.explain(opening, err))
		}
	}
	return 0, nil
}
