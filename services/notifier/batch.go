package notifier

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// maxGroups bounds the messages of a batch. All further entries go into one more.
	maxGroups = 20
	// listedEntries is how many of its entries a message has.
	listedEntries = 20
)

// pace has the times by which batches end, and by which failed sends are tried again.
type pace struct {
	// quiet is the gap between entries that ends a batch. After patience a fifth of it does, so that a busy channel gets its
	// messages, and still not in the middle of a burst. After twice the patience the batch ends without one.
	quiet, patience time.Duration
	// rollouts is how long a batch that has only the routine entries of pushes waits for their rollouts to end.
	rollouts time.Duration

	firstRetry, longestRetry time.Duration
}

var usualPace = pace{
	quiet: 5 * time.Second, patience: time.Minute, rollouts: 10 * time.Minute, firstRetry: time.Second, longestRetry: 30 * time.Second,
}

// batch is a stretch of the ledger, as one channel sees it. It is a pure function of that stretch, and reads no clock.
type batch struct {
	channel *channel
	pace    pace

	groups []*group
	// length counts the ledger's messages since the batch was opened, whether or not they are for the channel.
	length int
	// routine covers the entries of pushes that go well, and prompt all other entries for the channel.
	routine, prompt span
	// rolling holds the UIDs of the workloads whose rollouts have begun and not ended.
	rolling map[string]bool
}

// span is from when to when some entries were stored.
type span struct{ first, last time.Time }

func (s *span) add(stored time.Time) { s.first, s.last = cmp.Or(s.first, stored), stored }

func newBatch(c *channel, p pace) *batch {
	return &batch{channel: c, pace: p, rolling: map[string]bool{}}
}

// isOpen reports whether the batch has anything that must not be acknowledged yet.
func (b *batch) isOpen() bool { return !b.routine.first.IsZero() || !b.prompt.first.IsZero() }

// hasEndedBy reports whether an entry that is stored at this time belongs to the next batch.
func (b *batch) hasEndedBy(at time.Time) bool {
	return b.isOpen() && (b.length >= bus.MaxUnacknowledged || !at.Before(b.end()))
}

func (b *batch) end() time.Time {
	if b.prompt.first.IsZero() {
		latest := b.routine.first.Add(b.pace.rollouts)
		if len(b.rolling) > 0 {
			return latest
		}
		return earlier(b.routine.last.Add(b.pace.quiet), latest)
	}
	quiet := b.pace.quiet
	if b.prompt.last.Sub(b.prompt.first) >= b.pace.patience {
		quiet /= 5
	}
	return earlier(b.prompt.last.Add(quiet), b.prompt.first.Add(2*b.pace.patience))
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }

// add takes the next message of the ledger.
func (b *batch) add(event bus.Event, stored time.Time) {
	if entry, isEntry := event.Data.(*pb.Entry); isEntry && b.channel.covers(entry) {
		b.addEntry(entry, event.Trace, stored)
	}
	if b.isOpen() {
		b.length++
	}
}

// refreshed stands for the entry that ends a rollout well.
var refreshed = &pb.Entry{Result: ledger.Done, Reason: ledger.Refreshed}

func (b *batch) addEntry(entry *pb.Entry, trace telemetry.Trace, stored time.Time) {
	isWanted := b.channel.wants(entry)
	isRoutine := entry.GetPushed() != nil && !needsPerson(entry)
	workload := cmp.Or(entry.GetWorkload(), entry.GetTarget()).GetUid()
	switch {
	case isRoutine && beginsRollout(entry) && (isWanted || b.channel.wants(refreshed)):
		b.rolling[workload] = true
		b.routine.add(stored)
	case b.rolling[workload] && entry.GetAction() == ledger.Refresh && entry.GetResult() != ledger.Waiting:
		delete(b.rolling, workload)
		b.routine.add(stored)
	}
	if !isWanted {
		return
	}
	shown := b.channel.shown(entry)
	if shown == nil {
		return
	}
	if isRoutine {
		b.routine.add(stored)
	} else {
		b.prompt.add(stored)
	}
	b.groupFor(entry, trace, stored).add(shown)
}

func beginsRollout(entry *pb.Entry) bool {
	replacesPods := []string{ledger.Rollout, ledger.Pin, ledger.SetImage, ledger.Evict, ledger.Delete}
	return entry.GetResult() == ledger.Done && slices.Contains(replacesPods, entry.GetAction())
}

func (b *batch) groupFor(entry *pb.Entry, trace telemetry.Trace, stored time.Time) *group {
	key := groupKey(entry)
	if i := slices.IndexFunc(b.groups, func(g *group) bool { return g.key == key }); i >= 0 {
		return b.groups[i]
	}
	if len(b.groups) <= maxGroups {
		b.groups = append(b.groups, &group{key: key, trace: trace, stored: stored})
	}
	return b.groups[len(b.groups)-1]
}

// groupKey is the same for all entries of a push, and otherwise for those in which the same rules do the same.
func groupKey(entry *pb.Entry) string {
	if entry.GetPushed() != nil {
		return entry.GetCause()
	}
	if entry.GetTarget().GetName() == "" { // Only its message says what it is about, such as the scope of a pause.
		return entry.GetMessage()
	}
	return strings.Join(append([]string{entry.GetCluster(), verdictKey(entry)}, entry.GetRules()...), "\n")
}

func verdictKey(entry *pb.Entry) string {
	return entry.GetAction() + " " + entry.GetResult() + " " + entry.GetReason()
}

// group is the entries of one message.
type group struct {
	key string
	// trace and stored are those of its first entry.
	trace  telemetry.Trace
	stored time.Time

	count   int
	entries []*pb.Entry
	tallies []*tally
}

// tally counts those of a group's entries that have one action, result and reason.
type tally struct {
	first *pb.Entry
	count int
	// ids holds those of the first listedEntries.
	ids []string
	// cluster, namespace and rule are empty unless all of the entries have the same.
	cluster, namespace, rule string
}

func (g *group) add(entry *pb.Entry) {
	g.count++
	if len(g.entries) < listedEntries {
		g.entries = append(g.entries, entry)
	}
	own := tally{
		first: entry, count: 1, ids: []string{entry.GetId()}, cluster: entry.GetCluster(), namespace: kinds.Home(entry.GetTarget()),
	}
	if rules := entry.GetRules(); len(rules) > 0 {
		own.rule = rules[0]
	}
	i := slices.IndexFunc(g.tallies, func(t *tally) bool { return verdictKey(t.first) == verdictKey(entry) })
	if i < 0 {
		g.tallies = append(g.tallies, &own)
		return
	}
	t := g.tallies[i]
	t.count++
	if t.count <= listedEntries {
		t.ids = append(t.ids, entry.GetId())
	}
	t.cluster, t.namespace, t.rule = ifSame(t.cluster, own.cluster), ifSame(t.namespace, own.namespace), ifSame(t.rule, own.rule)
}

func ifSame(a, b string) string {
	if a != b {
		return ""
	}
	return a
}
