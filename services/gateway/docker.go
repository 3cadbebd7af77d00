package gateway

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/tokens"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Engine is a Docker engine whose tag events are local pushes.
type Engine struct {
	client *client.Client
	// cluster is the cluster whose nodes run on the engine. It may be empty while Sexton knows only one.
	cluster string
}

// NewEngine reads DOCKER_HOST and its companions. It does not contact the engine.
func NewEngine(cluster string) (*Engine, error) {
	docker, err := client.New(client.FromEnv)
	if err != nil {
		return nil, fmt.Errorf("--docker-events: %w", err)
	}
	return &Engine{client: docker, cluster: cluster}, nil
}

// followEngine stores the engine's tag events as pushes. It resumes after the last one that was stored, which works as far
// back as the 256 events that an engine remembers.
func (g *Gateway) followEngine(ctx context.Context) error {
	if err := g.Bus.AwaitStreams(ctx); err != nil {
		return err
	}
	source := g.Engine.client.DaemonHost() + " " + g.Engine.cluster
	advance := func(to time.Time) error {
		return g.Bus.Put(ctx, bus.Event{Data: &pb.Cursor{Source: source, Time: timestamppb.New(to)}})
	}
	cursor, _, err := bus.Get(ctx, g.Bus, &pb.Cursor{Source: source})
	since := cursor.GetTime().AsTime()
	if err == nil && cursor == nil {
		since = g.started
		err = advance(since)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if _, err := g.Engine.client.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err != nil {
		return err
	}
	stream := g.Engine.client.Events(ctx, client.EventsListOptions{
		Since:   since.Add(time.Nanosecond).Format(time.RFC3339Nano),
		Filters: client.Filters{}.Add("type", "image").Add("event", "tag"),
	})
	g.Log.InfoContext(ctx, "following a Docker engine's tag events", "docker_host", g.Engine.client.DaemonHost())
	for {
		select {
		case err := <-stream.Err:
			return fmt.Errorf("the engine's events ended: %w", err)
		case event := <-stream.Messages:
			if err := g.takeTagEvent(ctx, event); err != nil {
				return err
			}
			if err := advance(time.Unix(0, event.TimeNano)); err != nil {
				return err
			}
		}
	}
}

func (g *Gateway) takeTagEvent(ctx context.Context, event events.Message) error {
	delivery, isPush := g.Engine.deliveryOf(event)
	if !isPush {
		return nil
	}
	if err := g.placeLocal(ctx, delivery.Push, tokens.Anyone); err != nil {
		return fmt.Errorf("pass --docker-cluster if there are several: %w", err)
	}
	_, err := g.store(ctx, delivery)
	return err
}

// deliveryOf returns the push that an event stands for. It has no digest, since the id in the event is the engine's own,
// which no registry knows.
func (e *Engine) deliveryOf(event events.Message) (_ pushes.Delivery, isPush bool) {
	request := pushes.Request{Image: event.Actor.Attributes["name"], Local: true}
	if e.cluster != "" {
		request.Clusters = []string{e.cluster}
	}
	delivery, err := request.Check()
	if err != nil || event.Type != events.ImageEventType || event.Action != events.ActionTag {
		return delivery, false
	}
	delivery.Push.Sender = pushes.Docker
	// A crash before the cursor is stored brings the event back, and this id makes it a repeat.
	delivery.SenderID = pushes.Docker + " " + strconv.FormatInt(event.TimeNano, 10)
	return delivery, true
}
