package planner

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/planning/view"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// These bound the look-ups that are under way at one registry. Polls leave room for those that a push waits for.
	pollsPerHost, lookUpsPerHost = 4, 32
	// firstPollSpread is the longest wait of a tag's first poll, so that a start does not ask for all at once.
	firstPollSpread = 10 * time.Second
	// comparedAtOnce bounds the digests that are compared before the answers are stored.
	comparedAtOnce = 8
)

var lookUps = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "sexton_registry_lookups_total", Help: "Look-ups of tags: found, or failed.",
}, []string{"result"})

// schedule is when each watched tag was last looked up. It belongs to the loop.
type schedule struct {
	tags     map[string]*watchedTag
	underWay map[string]int // by host
	ended    chan lookUpEnd
}

type watchedTag struct {
	// since is when the last look-up ended, or the tag was first wanted, and share how much of its interval it waits from then.
	since       time.Time
	share       float64
	busy, first bool
	// stored is the state stream's sequence from which the view has the last result.
	stored uint64
	// failures counts the results in a row that could not be stored.
	failures   int
	restsUntil time.Time
}

type lookUpEnd struct {
	image  string
	stored uint64
	err    error
	// compared is set if only digests were compared, which does not count as a poll.
	compared bool
}

// demand is what all cases want of one tag.
type demand struct {
	atOnce, renew bool
	every         time.Duration
	// polling holds the clusters for which a move of the tag is a push.
	polling []string
	// comparisons holds those that the tag has no answer to.
	comparisons []*pb.Comparison
}

func demandFor(v *view.View, image string) (d demand) {
	for decided := range v.Watching(image) {
		for _, watch := range decided.GetWatches() {
			if watch.GetImage() != image {
				continue
			}
			if len(watch.GetComparisons()) > 0 {
				d.addComparisons(v.Tag(image), watch.GetComparisons())
				continue
			}
			every := watch.GetEvery().AsDuration()
			if d.atOnce, d.renew = d.atOnce || every == 0, d.renew || watch.GetRenew(); every > 0 {
				d.every = min(cmp.Or(d.every, every), every)
			}
			if watch.GetPoll() && !slices.Contains(d.polling, decided.GetCluster()) {
				d.polling = append(d.polling, decided.GetCluster())
			}
		}
	}
	slices.Sort(d.polling)
	return d
}

func (d *demand) addComparisons(tag *pb.Tag, comparisons []*pb.Comparison) {
	for _, asked := range comparisons {
		listed := slices.ContainsFunc(d.comparisons, func(other *pb.Comparison) bool { return proto.Equal(other, asked) })
		if !listed && len(d.comparisons) < comparedAtOnce && pushes.Compared(tag, asked) == nil {
			d.comparisons = append(d.comparisons, asked)
		}
	}
}

// lookUpAll begins the look-ups that are due, and forgets the tags that no case wants any more.
func (l *loop) lookUpAll(ctx context.Context) {
	for image := range l.agenda.View.Watched() {
		l.lookUpIfDue(ctx, image)
	}
	for image, watched := range l.schedule.tags {
		if !watched.busy && !l.agenda.View.IsWatched(image) {
			delete(l.schedule.tags, image)
		}
	}
}

// lookUpFor begins those that a batch of decisions waits for.
func (l *loop) lookUpFor(ctx context.Context, records []proto.Message) {
	for _, record := range records {
		decided, _ := record.(*pb.Case)
		for _, watch := range decided.GetWatches() {
			if watch.GetEvery() == nil {
				l.lookUpIfDue(ctx, watch.GetImage())
			}
		}
	}
}

func (l *loop) lookUpIfDue(ctx context.Context, image string) {
	if l.schedule.tags[image] == nil {
		l.schedule.tags[image] = &watchedTag{since: time.Now(), share: rand.Float64(), first: true}
	}
	watched, tag := l.schedule.tags[image], l.agenda.View.Tag(image)
	if watched.busy || watched.stored > l.position || l.Registry == nil || time.Now().Before(watched.restsUntil) {
		return
	}
	wanted, limit := demandFor(l.agenda.View, image), lookUpsPerHost
	awaited := wanted.atOnce && (tag.GetLate() != nil || !pushes.LookedUp(tag, &pb.Push{Received: pushes.Newest(tag)}))
	compares := !awaited && len(wanted.comparisons) > 0
	if !awaited && !compares {
		interval := wanted.every
		if limit = pollsPerHost; watched.first {
			interval = min(interval, firstPollSpread)
		}
		if interval == 0 || time.Since(watched.since) < time.Duration(watched.share*float64(interval)) {
			return
		}
	}
	if l.schedule.underWay[hostOf(image)] >= limit {
		return
	}
	l.schedule.underWay[hostOf(image)]++
	watched.busy = true
	go func() {
		ended := lookUpEnd{image: image, compared: compares}
		if compares {
			ended.stored, ended.err = l.compare(ctx, image, wanted.comparisons)
		} else {
			ended.stored, ended.err = l.lookUp(ctx, image, tag, wanted)
		}
		send(ctx, l.schedule.ended, ended)
	}()
}

// endLookUp lets a tag whose record cannot be stored rest for a while. A bus that stores nothing ends the term anyway.
func (l *loop) endLookUp(ctx context.Context, ended lookUpEnd) {
	s := &l.schedule
	watched := s.tags[ended.image]
	if ended.err != nil && watched.failures == 0 {
		l.Log.WarnContext(ctx, "cannot store what a registry said; asking again later", "image", ended.image, "error", ended.err)
	}
	if ended.err == nil {
		watched.failures = 0
	} else {
		watched.failures++
		watched.restsUntil = time.Now().Add(backoff.Delay(watched.failures, time.Second, time.Minute))
	}
	watched.busy, watched.stored = false, ended.stored
	if !ended.compared {
		watched.since, watched.share, watched.first = time.Now(), 0.9+rand.Float64()/5, false
	}
	if s.underWay[hostOf(ended.image)]--; s.underWay[hostOf(ended.image)] == 0 {
		delete(s.underWay, hostOf(ended.image))
	}
}

// lookUp asks the registry and stores what it says, or that it said nothing. It returns the revision of the tag's record.
func (p *Planner) lookUp(ctx context.Context, image string, before *pb.Tag, wanted demand) (uint64, error) {
	found := &pb.LookUp{After: pushes.Newest(before), Time: timestamppb.Now()}
	resolution, err := p.Registry.Resolve(ctx, image, time.Time{})
	if found.Digest, found.Children = resolution.Digest, resolution.Children; err == nil {
		lookUps.WithLabelValues("found").Inc()
	} else if ctx.Err() == nil {
		lookUps.WithLabelValues("failed").Inc()
		if found.Problem = err.Error(); before.GetLookUp().GetProblem() == "" {
			p.Log.WarnContext(ctx, "cannot look a tag up; pushes go on as they were announced", "image", image, "polled", len(wanted.polling) > 0, "error", err)
		}
	}
	var news *pb.Push
	if err := bus.Update(ctx, p.Bus, &pb.Tag{Image: image}, func(stored *pb.Tag) proto.Message {
		news = nil
		reviewed := pushes.ReviewLate(stored, before.GetLate(), found)
		tag := cmp.Or(pushes.Resolve(cmp.Or(reviewed, stored), image, found, wanted.polling, wanted.renew), reviewed)
		if tag == nil {
			return nil
		}
		if !proto.Equal(pushes.Newest(tag), pushes.Newest(stored)) {
			news = tag.GetPushes()[len(tag.GetPushes())-1]
		}
		return tag
	}); err != nil {
		return 0, err
	}
	if news != nil {
		p.Log.InfoContext(ctx, "a look-up found a push",
			"image", image, "digest", news.GetDigest(), "cause", news.GetId(), "baseline", news.GetBaseline())
	}
	_, revision, err := bus.Get(ctx, p.Bus, &pb.Tag{Image: image})
	return revision, err
}

// compare asks the registry about digests and stores what it says, or that it said nothing. It returns as lookUp does.
func (p *Planner) compare(ctx context.Context, image string, comparisons []*pb.Comparison) (uint64, error) {
	var answers []*pb.Comparison
	for _, asked := range comparisons {
		answer := proto.CloneOf(asked)
		result, err := p.Registry.Compare(ctx, image, asked.GetPushed(), asked.GetReported())
		if err != nil {
			answer.Problem = fmt.Sprintf("%.300v", err)
		}
		answer.Result = result
		answers = append(answers, answer)
	}
	if err := bus.Update(ctx, p.Bus, &pb.Tag{Image: image}, func(stored *pb.Tag) proto.Message {
		return pushes.WithComparisons(cmp.Or(stored, &pb.Tag{Image: image}), answers)
	}); err != nil {
		return 0, err
	}
	_, revision, err := bus.Get(ctx, p.Bus, &pb.Tag{Image: image})
	return revision, err
}

func hostOf(image string) string {
	host, _, _ := strings.Cut(image, "/")
	return host
}
