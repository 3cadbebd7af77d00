package planner

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/planning/view"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// These bound the look-ups that are under way at one registry. Polls leave room for those that a push waits for.
	lookUpsPerHost = 32
	pollsPerHost   = 4
	// firstPollSpread is the longest wait of a tag's first poll, so that a start does not ask for all tags at once.
	firstPollSpread = 10 * time.Second
	// maxComparisons bounds the digests that are compared before the answers are stored.
	maxComparisons = 8
	// maxPullSecrets bounds those that a namespace's workloads together have a tag looked up with.
	maxPullSecrets = 32
)

// lookUpSchedule decides when each tag that a case watches is looked up in its registry. It belongs to the loop. A tag goes by
// the name of a pushes.Record here, so each namespace that has a record is scheduled on its own.
type lookUpSchedule struct {
	tags map[string]*scheduledTag
	// underWay counts the look-ups that have not ended, by queueOf.
	underWay map[string]int
	results  chan lookUpResult
}

func newLookUpSchedule() lookUpSchedule {
	return lookUpSchedule{
		tags:     map[string]*scheduledTag{},
		underWay: map[string]int{},
		results:  make(chan lookUpResult, lookUpsPerHost),
	}
}

type scheduledTag struct {
	// busy is set while a look-up is under way.
	busy bool
	// resolved is set once the tag has been resolved, whether or not the registry answered.
	resolved bool
	// since is when the tag was last resolved, or else first wanted. The next poll is due after jitter times its interval.
	since  time.Time
	jitter float64
	// storedAt is the sequence from which the view has the last result. No look-up begins on an older view.
	storedAt uint64
	// failures counts the results in a row that could not be stored. After one, no look-up begins until notBefore.
	failures  int
	notBefore time.Time
	// failedLists counts the lists of tags in a row that have failed. A new selection brings on none until newSelectionsWait.
	failedLists       int
	newSelectionsWait time.Time
}

// isPollDue reports whether the tag has waited for its interval. An interval of 0 means that it is not polled.
func (t *scheduledTag) isPollDue(interval time.Duration) bool {
	if !t.resolved {
		interval = min(interval, firstPollSpread)
	}
	return interval != 0 && time.Since(t.since) >= time.Duration(t.jitter*float64(interval))
}

type lookUpResult struct {
	image    string
	storedAt uint64
	// err is set if the result could not be stored. A registry's own error is a part of the result.
	err error
	// onlyCompared is set if digests were compared and the tag was not resolved, which does not count as a poll.
	onlyCompared bool
	// listFailed is set if a list of tags was asked for, and did not come.
	listFailed bool
}

// tagDemand is what all cases want of one tag.
type tagDemand struct {
	// atOnce is set if a case wants the tag looked up after its last push.
	atOnce bool
	// renew is set if the next look-up is to be stored even if it finds nothing new.
	renew bool
	// interval is the shortest of any watch, or 0 if none has one.
	interval time.Duration
	// pollingClusters holds the clusters for which a move of the tag is a push.
	pollingClusters []string
	// comparisons holds the pairs of digests to which the tag's record has no answer yet.
	comparisons []*pb.Comparison
	// pullSecrets holds the names of the Secrets to log in with, sorted.
	pullSecrets []string
	// selections holds what to look for in a list of tags.
	selections []*pb.Selection
	// teams holds the teams' records that a namespace's record takes in.
	teams []*pb.Tag
}

func demandFor(v *view.View, image string) tagDemand {
	demand := tagDemand{teams: v.TeamTags(pushes.RecordNamed(image))}
	stored := v.Tag(image)
	for decided := range v.Watching(image) {
		for _, watch := range decided.GetWatches() {
			if watch.GetImage() != image {
				continue
			}
			demand.pullSecrets = append(demand.pullSecrets, watch.GetPullSecrets()...)
			if len(watch.GetComparisons()) > 0 {
				demand.addComparisons(stored, watch.GetComparisons())
			} else {
				demand.addWatch(decided.GetCluster(), watch)
			}
		}
	}
	slices.Sort(demand.pollingClusters)
	slices.Sort(demand.pullSecrets)
	demand.pullSecrets = slices.Compact(demand.pullSecrets)
	demand.pullSecrets = demand.pullSecrets[:min(len(demand.pullSecrets), maxPullSecrets)]
	return demand
}

func (d *tagDemand) addWatch(cluster string, watch *pb.TagWatch) {
	interval := watch.GetEvery().AsDuration()
	if interval == 0 {
		d.atOnce = true
	}
	if interval > 0 && (d.interval == 0 || interval < d.interval) {
		d.interval = interval
	}
	if watch.GetSelection() != nil {
		d.selections = append(d.selections, watch.GetSelection())
	}
	if watch.GetRenew() {
		d.renew = true
	}
	if watch.GetPoll() && !slices.Contains(d.pollingClusters, cluster) {
		d.pollingClusters = append(d.pollingClusters, cluster)
	}
}

func (d *tagDemand) addComparisons(tag *pb.Tag, comparisons []*pb.Comparison) {
	for _, asked := range comparisons {
		listed := slices.ContainsFunc(d.comparisons, func(other *pb.Comparison) bool { return proto.Equal(other, asked) })
		if !listed && len(d.comparisons) < maxComparisons && pushes.Compared(tag, asked) == nil {
			d.comparisons = append(d.comparisons, asked)
		}
	}
}

// startDueLookUps begins the look-ups that are due, and forgets the tags that no case wants any more.
func (l *loop) startDueLookUps(ctx context.Context) {
	for image := range l.agenda.View.Watched() {
		l.startLookUpIfDue(ctx, image)
	}
	for image, scheduled := range l.lookUps.tags {
		if !scheduled.busy && !l.agenda.View.IsWatched(image) {
			delete(l.lookUps.tags, image)
		}
	}
}

// startLookUpsFor begins the look-ups that a batch of decisions waits for, so that they need not wait for the next tick.
func (l *loop) startLookUpsFor(ctx context.Context, records []proto.Message) {
	for _, record := range records {
		decided, _ := record.(*pb.Case)
		for _, watch := range decided.GetWatches() {
			if watch.GetEvery() == nil {
				l.startLookUpIfDue(ctx, watch.GetImage())
			}
		}
	}
}

// startLookUpIfDue begins the first of these that is due: resolving a tag that a push waits for, comparing digests, a poll.
// A list of tags is in lists.go.
func (l *loop) startLookUpIfDue(ctx context.Context, image string) {
	if l.lookUps.tags[image] == nil {
		l.lookUps.tags[image] = &scheduledTag{since: time.Now(), jitter: rand.Float64()}
	}
	scheduled := l.lookUps.tags[image]
	if l.Registry == nil || scheduled.busy || scheduled.storedAt > l.position || time.Now().Before(scheduled.notBefore) {
		return
	}
	record := pushes.RecordNamed(image)
	if cluster := l.agenda.View.Known(record.Cluster); !record.IsCommon() && (cluster == nil || !l.isWatched(cluster)) {
		return // Only its watcher can read the pull secrets, and nothing is decided for the cluster until that is back.
	}
	tag := l.agenda.View.TagAs(record)
	demand := demandFor(l.agenda.View, image)
	resolve := func() lookUpResult {
		storedAt, err := l.resolveTag(ctx, record, tag, demand)
		return lookUpResult{image: image, storedAt: storedAt, err: err}
	}
	compare := func() lookUpResult {
		storedAt, err := l.compareDigests(ctx, record, demand)
		return lookUpResult{image: image, storedAt: storedAt, err: err, onlyCompared: true}
	}
	switch {
	case imagename.IsList(record.Image):
		l.startListIfDue(ctx, record, tag, demand)
	case demand.atOnce && hasUnresolvedPush(tag):
		l.lookUps.start(ctx, image, lookUpsPerHost, resolve)
	case len(demand.comparisons) > 0:
		l.lookUps.start(ctx, image, lookUpsPerHost, compare)
	case scheduled.isPollDue(demand.interval):
		l.lookUps.start(ctx, image, pollsPerHost, resolve)
	}
}

// hasUnresolvedPush reports whether a tag has a push that came late, or has not been looked up since its newest push.
func hasUnresolvedPush(tag *pb.Tag) bool {
	return tag.GetLate() != nil || !pushes.LookedUp(tag, &pb.Push{Received: pushes.Newest(tag)})
}

// start runs a look-up beside the loop, unless its registry has as many under way as the limit.
func (s *lookUpSchedule) start(ctx context.Context, image string, limit int, lookUp func() lookUpResult) {
	queue := queueOf(image)
	if s.underWay[queue] >= limit {
		return
	}
	s.underWay[queue]++
	s.tags[image].busy = true
	go func() { bus.SendOrDone(ctx, s.results, lookUp()) }()
}

// finishLookUp schedules a tag's next look-up. A result that could not be stored only delays that, since a bus that
// stores nothing at all ends the term anyway.
func (l *loop) finishLookUp(ctx context.Context, result lookUpResult) {
	scheduled := l.lookUps.tags[result.image]
	if result.err == nil {
		scheduled.failures = 0
	} else {
		if scheduled.failures == 0 {
			l.Log.WarnContext(ctx, "cannot store what a registry said; asking again later", "image", result.image, "error", result.err)
		}
		scheduled.failures++
		scheduled.notBefore = time.Now().Add(backoff.Delay(scheduled.failures, time.Second, time.Minute))
	}
	if result.listFailed {
		scheduled.failedLists++
	} else {
		scheduled.failedLists = 0
	}
	scheduled.newSelectionsWait = time.Now().Add(pauseAfterList(scheduled.failedLists))
	scheduled.busy = false
	scheduled.storedAt = result.storedAt
	if !result.onlyCompared {
		scheduled.resolved = true
		scheduled.since = time.Now()
		scheduled.jitter = 0.9 + rand.Float64()/5 // The next poll is within a tenth of its interval, either way.
	}
	queue := queueOf(result.image)
	l.lookUps.underWay[queue]--
	if l.lookUps.underWay[queue] == 0 {
		delete(l.lookUps.underWay, queue)
	}
}

// queueOf returns what a look-up counts against: its registry, and the cluster whose watcher makes it, if any. So a watcher
// that cannot reach a registry holds up nobody else's look-ups. Lists of tags count apart, since they may be slow.
func queueOf(image string) string {
	host, _, _ := strings.Cut(image, "/")
	record := pushes.RecordNamed(image)
	if imagename.IsList(record.Image) {
		host = imagename.ListOf(host)
	}
	return host + " " + record.Cluster
}
