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

	// fixedSizes is the room that is set aside for the small streams, which have no share of the budget.
	fixedSizes = 2 << 20

	// probeStream exists only for a moment, while the room on an outside NATS is measured.
	probeStream = "SEXTON_PROBE"
)

// share is a stream's part of the budget.
type share struct {
	percent int64
	// alwaysLimited is set if the stream always has a limit. The others have one only where the account demands it.
	alwaysLimited bool
	// whenFull says what it means that the stream is at its limit, and what ends that.
	whenFull string
}

// lacksLimit reports whether a stream should have a limit, and has none.
func (s share) lacksLimit(now usage) bool { return s.alwaysLimited && now.limit == 0 }

const (
	addRoom           = "give the bus more room and raise --storage if it is set"
	addRoomOrKeepLess = addRoom + ", or lower --retention"
	workIsRefused     = "pushes, pauses and work are refused once it is full; " + addRoom
)

var shares = map[string]share{
	historyStream: {
		percent: 20, alwaysLimited: true,
		whenFull: "history drops its oldest facts before the retention has passed; " + addRoomOrKeepLess,
	},
	ledgerStream: {
		percent: 15, alwaysLimited: true,
		whenFull: "the ledger drops its oldest entries before the retention has passed; " + addRoomOrKeepLess,
	},
	copiesStream: {
		percent: 15, alwaysLimited: true,
		whenFull: "deletes wait until their copies fit; " + addRoomOrKeepLess,
	},
	stateStream:    {percent: 35, whenFull: workIsRefused},
	commandsStream: {percent: 5, whenFull: workIsRefused},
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

// isFull is true a little before the limit, since the room that is left may be too small for the next message.
func (u usage) isFull() bool {
	return u.limit > 0 && u.held > max(u.limit/2, min(Usable(u.limit), u.limit-copyPart))
}

// budget is all that decides the streams' limits.
type budget struct {
	// bytes is 0 if the room is unknown, or need not be known.
	bytes int64
	// chosen is set if an operator gave the budget. A measured one lowers no limit, since room may be short for only a
	// moment.
	chosen  bool
	account jetstream.AccountLimits
}

// limit returns the limit that a stream should have. It is never less than the stream holds.
func (b budget) limit(of share, now usage) int64 {
	if !of.alwaysLimited && !b.account.MaxBytesRequired {
		return 0
	}
	if b.bytes == 0 {
		return now.limit
	}
	limit := b.bytes / 100 * of.percent
	if most := b.account.StoreMaxStreamBytes; most > 0 {
		limit = min(limit, most)
	}
	heldWithMargin := now.held + now.held/8
	switch {
	case now.limit == 0:
		return max(limit, heldWithMargin)
	case b.chosen:
		return max(limit, min(now.limit, heldWithMargin))
	default:
		return max(limit, now.limit)
	}
}

// demand is what the streams that exist ask of a budget.
type demand struct {
	// wanted is a budget in which each stream could double. reserved is the sum of their present limits.
	wanted, reserved int64
	// needsRoom is set if a stream has no limit, has one as small as a restore sets, or is about to reach it.
	needsRoom bool
}

func demandOf(existing streamInfos, account jetstream.AccountLimits) demand {
	d := demand{wanted: firstStorage}
	for name, share := range shares {
		now := usageOf(existing[name])
		d.reserved += now.limit
		if !share.alwaysLimited && !account.MaxBytesRequired {
			continue
		}
		d.wanted = max(d.wanted, 2*now.held/share.percent*100)
		if now.limit < 4*restoreHeadroom || now.isFilling() {
			d.needsRoom = true
		}
	}
	return d
}

// findBudget returns the budget that an operator chose. Otherwise it measures the room, but only if a stream needs more.
func (b *Bus) findBudget(ctx context.Context, layout Layout, existing streamInfos) (budget, error) {
	account, err := b.js.AccountInfo(ctx)
	if err != nil {
		return budget{}, fmt.Errorf("asking for the account's limits: %w", b.explain(opening, err))
	}
	// An account without tiers counts each byte once for each replica. A tier's limit allows for its replicas already.
	tier := account.Tier
	timesCounted := int64(layout.Replicas)
	if own, tiered := account.Tiers[fmt.Sprint("R", layout.Replicas)]; tiered {
		tier = own
		timesCounted = 1
	}
	found := budget{bytes: layout.Storage, chosen: layout.Storage > 0, account: tier.Limits}
	demand := demandOf(existing, tier.Limits)
	if found.chosen || !demand.needsRoom {
		return found, nil
	}
	if tier.Limits.MaxStore > 0 {
		reservedByOthers := int64(tier.ReservedStore) - demand.reserved
		demand.wanted = min(demand.wanted, tier.Limits.MaxStore/timesCounted-reservedByOthers)
	}
	room, err := b.room(ctx, layout, tier.Limits, demand.wanted, demand.reserved)
	if room >= 2*fixedSizes {
		found.bytes = room - fixedSizes
	}
	return found, err
}

// room returns how many of the wanted bytes each server has for Sexton, or 0 if that cannot be told.
func (b *Bus) room(ctx context.Context, layout Layout, account jetstream.AccountLimits, wanted, reserved int64) (int64, error) {
	if b.embedded != nil {
		return min(wanted, b.embedded.Room()), nil
	}
	// A server does not tell a client its limit, but it refuses to create a stream that would not fit. So this tries ever
	// smaller ones.
	if err := b.js.DeleteStream(ctx, probeStream); err != nil && !IsMissing(err) {
		return 0, fmt.Errorf("measuring the room on NATS: %w", b.explain(opening, err))
	}
	for room := wanted; room > reserved && room >= 2*fixedSizes; room = room / 8 * 7 {
		size := room - reserved
		if most := account.StoreMaxStreamBytes; most > 0 && size > most {
			// No stream of this size is allowed, so it cannot be tried. If the account has a limit, that has to do.
			if account.MaxStore > 0 {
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
			// If this fails, Maintain deletes the stream.
			_ = b.js.DeleteStream(context.WithoutCancel(ctx), probeStream)
			return room, nil
		case errorCode(err) == codeTooManyStreams:
			return 0, nil
		case !lacksRoom(err):
			return 0, fmt.Errorf("measuring the room on NATS: %w", b.explain(opening, err))
		}
	}
	return 0, nil
}

// Size spells a number of bytes for people.
func Size(bytes int64) string {
	switch {
	case bytes >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	case bytes >= 1<<20:
		return fmt.Sprintf("%.0f MiB", float64(bytes)/(1<<20))
	default:
		return fmt.Sprintf("%d KiB", bytes>>10)
	}
}
