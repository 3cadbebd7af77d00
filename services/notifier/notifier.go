// Package notifier sends ledger entries to the channels of a file: webhooks, chats and mail.
//
// Each channel has a durable consumer and a goroutine of its own, so one that is dead delays no other. It reads a batch of
// entries, sends a message for each group in it, and only then acknowledges the batch. Where a batch ends follows from the
// times at which its entries were stored, so after a crash it is the same batch, and its messages have the same ids.
//
// One notifier is active, and any others stand by. It reads nothing but the ledger, and calls nothing but the channels. No
// error, log line, span or answer has any part of a channel's URL.
package notifier

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/support/livefile"
)

// followEvery is how often the feeds are compared with the channels in force.
const followEvery = 200 * time.Millisecond

// Notifier is the notifier service.
type Notifier struct {
	Bus *bus.Bus
	Log *slog.Logger

	file *livefile.File[[]*channel]
	// console is the console's URL with a slash at its end, or "".
	console string
	client  *http.Client
	pace    pace
	started time.Time

	mu sync.Mutex
	// feeds has one for each channel while this notifier is active.
	feeds []*feed
}

// New reads the channels file. consoleURL may be empty.
func New(channelsFile, consoleURL string) (*Notifier, error) {
	file, err := livefile.Load(channelsFile, parseChannels)
	if err != nil {
		return nil, err
	}
	n := &Notifier{file: file, client: newClient(), pace: usualPace, started: time.Now()}
	if consoleURL != "" {
		n.console = strings.TrimRight(consoleURL, "/") + "/"
	}
	return n, nil
}

// Run follows the file, and delivers while this notifier has the lease, until ctx ends.
func (n *Notifier) Run(ctx context.Context, state *bus.State) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { n.file.Follow(ctx, n.Log, "channels") })
	tasks.Go(func() { n.report(ctx, state) })
	backoff.Supervise(ctx, n.Log, "notifying", func(ctx context.Context) error {
		defer state.Set(bus.Starting)
		return n.Bus.Lead(ctx, "", func() { state.Set(bus.Standby) }, func(ctx context.Context) error { return n.lead(ctx, state) })
	})
}

// lead keeps a feed running for each channel in force.
func (n *Notifier) lead(ctx context.Context, state *bus.State) error {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer n.setFeeds(ctx, nil, time.Time{})
	// A new channel begins when this process did, so that it gets what the planner decides in its first moments.
	n.setFeeds(ctx, n.file.Get(), n.started)
	tasks.Go(func() { _ = n.Bus.ServeNotifier(ctx, n.answer) }) // It fails only once the connection is closed.
	for isTidy := false; backoff.Sleep(ctx, followEvery); {
		channels := n.file.Get()
		if hasStoppedAny := n.setFeeds(ctx, channels, time.Now().Add(-followEvery)); hasStoppedAny || !isTidy {
			if err := n.Bus.KeepChannels(ctx, namesOf(channels)); err != nil {
				return fmt.Errorf("dropping the channels that are gone: %w", err)
			}
			isTidy = true
		}
		state.Set(bus.Ready)
	}
	return nil
}

// setFeeds stops the feeds of the channels that have gone or changed, and starts those that are missing. A channel that has
// no consumer yet gets the entries since a time. It reports whether it has stopped any.
func (n *Notifier) setFeeds(ctx context.Context, channels []*channel, since time.Time) bool {
	former := n.currentFeeds()
	var stale []*feed
	for _, f := range former {
		if !slices.ContainsFunc(channels, f.channel.isSame) {
			f.stop()
			stale = append(stale, f)
		}
	}
	for _, f := range stale {
		<-f.stopped
	}
	var feeds []*feed
	for _, c := range channels {
		if i := slices.IndexFunc(former, func(f *feed) bool { return f.channel.isSame(c) }); i >= 0 {
			feeds = append(feeds, former[i])
		} else {
			feeds = append(feeds, n.startFeed(ctx, c, since))
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.feeds = feeds
	return len(stale) > 0
}

func (n *Notifier) currentFeeds() []*feed {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.feeds
}

func namesOf(channels []*channel) (names []string) {
	for _, c := range channels {
		names = append(names, c.name)
	}
	return names
}
