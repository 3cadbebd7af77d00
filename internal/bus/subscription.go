package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

const (
	// channelReader begins the name of a notification channel's consumer, which is channel-NAME-RANDOM.
	channelReader = "channel"
	// channelLifetime is how long such a consumer outlasts its notifier.
	channelLifetime = 7 * 24 * time.Hour
	// MaxUnacknowledged is how many messages may be taken from a Subscription before one is acknowledged.
	MaxUnacknowledged = 20_000
	// fetchSize bounds what a subscription holds in memory.
	fetchSize = 128
)

// Subscription is a notification channel's durable consumer of the ledger. It delivers each message once and in order, or
// fails. The next subscription of the channel then begins after the last message that was acknowledged.
type Subscription struct {
	consumer jetstream.Consumer
	// received counts the messages, which is how a lost one is noticed.
	received uint64
}

// Delivery is a message of a Subscription.
type Delivery struct {
	Message
	msg jetstream.Msg
}

// Acknowledge settles this message, and all before it.
func (d Delivery) Acknowledge(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return d.msg.DoubleAck(ctx)
}

// Subscribe takes a channel up where it was left. A channel without a consumer begins with the entries since a time.
//
// JetStream redelivers late and out of order. So this makes a new consumer, and only then deletes the former. That also
// fences off a notifier that still has the former.
func (b *Bus) Subscribe(ctx context.Context, channel string, since time.Time) (*Subscription, error) {
	stream, names, err := b.channelConsumers(ctx)
	if err != nil {
		return nil, err
	}
	former := slices.DeleteFunc(names, func(name string) bool { return !isOfChannel(name, channel) })
	config := jetstream.ConsumerConfig{
		Durable:           consumerName(channelReader, channel) + "-" + nuid.Next(),
		DeliverPolicy:     jetstream.DeliverByStartTimePolicy,
		OptStartTime:      &since,
		AckPolicy:         jetstream.AckAllPolicy,
		AckWait:           channelLifetime,
		MaxAckPending:     MaxUnacknowledged + 2*fetchSize,
		InactiveThreshold: channelLifetime,
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := startAfter(ctx, stream, former, &config); err != nil {
		return nil, fmt.Errorf("reading a channel's consumer: %w", err)
	}
	consumer, err := stream.CreateConsumer(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("creating a channel's consumer: %w", b.explain(opening, err))
	}
	return &Subscription{consumer: consumer}, deleteConsumers(ctx, stream, former)
}

// startAfter has a consumer begin where the newest of some others was left, if there is any.
func startAfter(ctx context.Context, stream jetstream.Stream, others []string, config *jetstream.ConsumerConfig) error {
	var newest *jetstream.ConsumerInfo
	for _, name := range others {
		other, err := stream.Consumer(ctx, name)
		if err != nil {
			return err
		}
		if info := other.CachedInfo(); newest == nil || info.Created.After(newest.Created) {
			newest = info
		}
	}
	if newest == nil {
		return nil
	}
	if newest.AckFloor.Consumer == 0 && newest.Config.OptStartTime != nil {
		config.OptStartTime = newest.Config.OptStartTime
		return nil
	}
	// A consumer is ahead of a ledger that has lost its end, and would skip the next entries.
	next := min(max(newest.AckFloor.Stream+1, newest.Config.OptStartSeq), stream.CachedInfo().State.LastSeq+1)
	config.DeliverPolicy, config.OptStartSeq, config.OptStartTime = jetstream.DeliverByStartSequencePolicy, next, nil
	return nil
}

// KeepChannels deletes the consumers of all channels but these.
func (b *Bus) KeepChannels(ctx context.Context, channels []string) error {
	stream, names, err := b.channelConsumers(ctx)
	if err != nil {
		return err
	}
	return deleteConsumers(ctx, stream, slices.DeleteFunc(names, func(name string) bool {
		return slices.ContainsFunc(channels, func(channel string) bool { return isOfChannel(name, channel) })
	}))
}

// HasChannels reports whether any channel has a consumer.
func (b *Bus) HasChannels(ctx context.Context) (bool, error) {
	_, names, err := b.channelConsumers(ctx)
	return len(names) > 0, err
}

// channelConsumers opens the ledger, and lists the consumers of all channels.
func (b *Bus) channelConsumers(ctx context.Context) (stream jetstream.Stream, names []string, err error) {
	stream, err = await(ctx, func() (jetstream.Stream, error) { return b.stream(ctx, ledgerStream) })
	if err != nil {
		return nil, nil, err
	}
	list := stream.ConsumerNames(ctx)
	for name := range list.Name() {
		if strings.HasPrefix(name, channelReader+"-") {
			names = append(names, name)
		}
	}
	if err := list.Err(); err != nil {
		return nil, nil, fmt.Errorf("listing the channels' consumers: %w", err)
	}
	return stream, names, nil
}

func isOfChannel(consumer, channel string) bool {
	random, found := strings.CutPrefix(consumer, consumerName(channelReader, channel)+"-")
	return found && !strings.Contains(random, "-")
}

func deleteConsumers(ctx context.Context, stream jetstream.Stream, names []string) error {
	for _, name := range names {
		if err := stream.DeleteConsumer(ctx, name); err != nil && !IsMissing(err) {
			return fmt.Errorf("deleting consumer %s: %w", name, err)
		}
	}
	return nil
}

var errOutOfStep = errors.New("NATS has lost or repeated an entry of the ledger on its way")

// Fetch returns the messages that come within a second. If there are none, it returns a time by NATS's own clock at which
// the ledger had no more, or the zero time if it cannot tell one.
func (s *Subscription) Fetch(ctx context.Context) (deliveries []Delivery, drained time.Time, err error) {
	batch, err := s.consumer.Fetch(fetchSize, jetstream.FetchMaxWait(time.Second))
	if err != nil {
		return nil, time.Time{}, err
	}
	for msg := range batch.Messages() {
		s.received++
		if meta, err := msg.Metadata(); err != nil || meta.Sequence.Consumer != s.received || meta.NumDelivered > 1 {
			return nil, time.Time{}, errOutOfStep
		}
		deliveries = append(deliveries, Delivery{read(msg), msg})
	}
	if err := cmp.Or(batch.Error(), ctx.Err()); err != nil || len(deliveries) > 0 {
		return deliveries, time.Time{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := s.consumer.Info(ctx)
	switch {
	case err != nil:
		return nil, time.Time{}, err
	case info.Delivered.Consumer != s.received:
		return nil, time.Time{}, errOutOfStep
	case info.NumPending > 0:
		return nil, time.Time{}, nil
	default:
		return nil, info.TimeStamp, nil
	}
}
