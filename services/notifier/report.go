package notifier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The results of a try. A message is dropped when it is given up.
const delivered, failed, dropped = "delivered", "failed", "dropped"

var (
	notifications = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "sexton_notifications_total",
		Help: "Notifications that were delivered, tries that failed, and notifications that were dropped.",
	}, []string{"channel", "result"})
	channelFailing = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_channel_failing", Help: "1 while the last try to send to a channel has failed.",
	}, []string{"channel"})
	// This has no labels. It is a vector so that a process without a notifier does not have it.
	fileBroken = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_channels_file_broken", Help: "1 while the channels file cannot be used, and the former channels stay in force.",
	}, nil)
)

// startMetrics starts a channel's counters at 0, so that its first message shows as an increase.
func startMetrics(channel string) {
	for _, result := range []string{delivered, failed, dropped} {
		notifications.WithLabelValues(channel, result)
	}
	channelFailing.WithLabelValues(channel).Set(0)
}

func dropMetrics(channel string) {
	notifications.DeletePartialMatch(prometheus.Labels{"channel": channel})
	channelFailing.DeleteLabelValues(channel)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// report keeps the heartbeat's findings up to date, until ctx ends.
func (n *Notifier) report(ctx context.Context, state *bus.State) {
	for backoff.Sleep(ctx, followEvery) {
		list := n.list()
		fileBroken.WithLabelValues().Set(oneIf(list.GetProblem() != ""))
		if state.Get() == bus.Standby { // The active notifier speaks for the file.
			list = nil
		}
		state.SetTroubles(doctor.JudgeChannels(list))
	}
}

func (n *Notifier) list() *pb.ListChannelsResponse {
	list := &pb.ListChannelsResponse{}
	if problem := n.file.Problem(); problem != nil {
		list.Problem = problem.Error()
	}
	for _, f := range n.currentFeeds() {
		c := f.channel
		described := &pb.Channel{
			Name: c.name, Service: c.service, Events: c.events, Namespaces: c.namespaces, Clusters: c.clusters, Rules: c.rules,
		}
		if health := f.currentHealth(); health.problem != nil {
			described.Problem, described.FailingSince = health.problem.Error(), timestamppb.New(health.failingSince)
		}
		list.Channels = append(list.Channels, described)
	}
	return list
}

// answer answers the gateway.
func (n *Notifier) answer(ctx context.Context, query *pb.NotifierQuery) *pb.NotifierAnswer {
	if query.GetTest() == "" {
		return &pb.NotifierAnswer{List: n.list()}
	}
	feeds := n.currentFeeds()
	i := slices.IndexFunc(feeds, func(f *feed) bool { return f.channel.name == query.GetTest() })
	if i < 0 {
		return &pb.NotifierAnswer{Problem: "there is no such channel; see `sexton channels list`"}
	}
	if failure := feeds[i].try(ctx, testMessage(query.GetTest(), n.console)); failure != nil {
		return &pb.NotifierAnswer{Problem: fmt.Sprintf("channel %s did not take the test: %v", query.GetTest(), failure)}
	}
	// A channel whose last message was given up would otherwise count as failing until its next.
	if _, isUnread := errors.AsType[consumerError](feeds[i].currentHealth().problem); !isUnread {
		feeds[i].setHealth(ctx, nil)
	}
	return &pb.NotifierAnswer{}
}

func testMessage(channel, console string) *message {
	headline := "a test of the channel " + channel
	return &message{
		Notification: &pb.Notification{Summary: headline + "; nothing needs doing", Link: console},
		id:           ledger.ID(nuid.Next()), time: time.Now(), headline: headline,
	}
}
