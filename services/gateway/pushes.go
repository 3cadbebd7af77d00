package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/telemetry"
	"github.com/sexton-dev/sexton/internal/tokens"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var deliveries = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "sexton_pushes_total", Help: "Deliveries of pushes: new, repeat, late, refused or unstored.",
}, []string{"result"})

// takePushes answers 200 only once JetStream has stored every push in the request.
func (g *Gateway) takePushes(decode decoder) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var said announcement
		who := callerOf(r.Context())
		if err := g.limits.withBody(w, r, func(body []byte) (err error) {
			if who.token == nil {
				who.token = g.signer(who, body)
			}
			said, err = g.admit(r, who, body, decode)
			return err
		}); err != nil {
			g.refuse(w, r, who, err)
			return
		}
		if len(said.deliveries) == 0 && g.Log.Enabled(r.Context(), slog.LevelDebug) && g.logLimit.Allow() {
			g.Log.DebugContext(r.Context(), "a request told of no push", "route", r.URL.Path, "sender", who.token.Name)
		}
		response := pushes.Response{Accepted: []pushes.Accepted{}, ValidationResponse: said.validationCode}
		for _, delivery := range said.deliveries {
			accepted, err := g.store(r.Context(), delivery)
			if err != nil {
				g.refuse(w, r, who, err)
				return
			}
			response.Accepted = append(response.Accepted, accepted)
		}
		reply(w, http.StatusOK, response)
	}
}

// admit returns what a request says, if its sender may say all of that.
func (g *Gateway) admit(r *http.Request, who caller, body []byte, decode decoder) (said announcement, err error) {
	if who.token == nil {
		return said, errBadToken
	}
	if err := who.token.Need(tokens.Push); err != nil {
		return said, err
	}
	if said, err = decode(r, bytes.TrimPrefix(body, []byte("\ufeff"))); err != nil {
		return said, err
	}
	if said.anyCase {
		said.deliveries = g.inEverySpelling(r.Context(), who.token, said.deliveries)
	}
	if len(said.deliveries) > maxBatch {
		return said, errBatchTooLarge
	}
	if !g.limits.allow(who.rateKey(), len(said.deliveries)) {
		return said, errTooFast
	}
	for _, delivery := range said.deliveries {
		if err := g.admitPush(r, who.token, delivery.Push); err != nil {
			return said, err
		}
	}
	return said, nil
}

// admitPush corrects a push's date and fills in its cluster, and then checks that the token may announce it.
func (g *Gateway) admitPush(r *http.Request, token *tokens.Token, push *pb.Push) error {
	if sent, err := http.ParseTime(r.Header.Get("Date")); err == nil {
		pushes.CorrectDate(push, sent, time.Now())
	}
	if len(token.Clusters) == 1 && len(push.GetClusters()) == 0 {
		push.Clusters = token.Clusters
	}
	if err := g.placeLocal(r.Context(), push, token); err != nil {
		return err
	}
	return token.Admit(push)
}

// placeLocal gives a local push its cluster, if there is no doubt which one is meant.
func (g *Gateway) placeLocal(ctx context.Context, push *pb.Push, token *tokens.Token) error {
	if !push.GetLocal() || len(push.GetClusters()) > 0 {
		return nil
	}
	names, err := g.clusterNames(ctx)
	names = slices.DeleteFunc(names, func(name string) bool { return token.NeedCluster(name) != nil })
	if len(names) > 1 {
		return pushes.BadField("clusters", "a local push must name its cluster: one of %s", strings.Join(names, ", "))
	}
	push.Clusters = names
	return err
}

func (g *Gateway) clusterNames(ctx context.Context) (names []string, err error) {
	clusters, err := bus.List[*pb.Cluster](ctx, g.Bus, bus.Clusters(""), nil)
	for _, cluster := range clusters {
		names = append(names, cluster.GetName())
	}
	return names, err
}

// store stores one delivery, and returns the push that stands for it.
func (g *Gateway) store(ctx context.Context, delivery pushes.Delivery) (pushes.Accepted, error) {
	ctx, span := telemetry.Tracer().Start(ctx, "store push", trace.WithSpanKind(trace.SpanKindProducer))
	defer span.End()
	push := delivery.Push
	traced := telemetry.TraceOf(ctx)
	push.Traceparent, push.Tracestate = traced.Parent, traced.State
	if push.GetId() == "" {
		push.Id = ledger.ID(rand.Text())
	}
	pending := &pendingDelivery{Delivery: delivery}
	if _, err := g.writes.Gather(pushes.RecordOf(push).Name(), pending, func(all []*pendingDelivery) (struct{}, error) {
		return struct{}{}, g.fold(context.WithoutCancel(ctx), all)
	}); err != nil {
		span.RecordError(err)
		return pushes.Accepted{}, err
	}
	answer := pending.answer
	span.SetAttributes(
		attribute.String("sexton.service", services.Gateway),
		attribute.String("sexton.sender", push.GetSender()),
		attribute.String("sexton.image", push.GetImage()),
		attribute.String("sexton.cause", answer.PushID),
		attribute.String("sexton.delivery", string(answer.Kind)),
	)
	deliveries.WithLabelValues(string(answer.Kind)).Inc()
	g.Log.InfoContext(ctx, "took a push",
		"image", push.GetImage(), "digest", push.GetDigest(), "cause", answer.PushID, "delivery", answer.Kind, "sender", push.GetSender())
	return pushes.Accepted{
		ID:     answer.PushID,
		Image:  push.GetImage(),
		Digest: push.GetDigest(),
		Repeat: answer.Kind == pushes.Repeat,
		Late:   answer.Kind == pushes.Late,
	}, nil
}

// pendingDelivery is a delivery that waits for a write, which fills in its answer.
type pendingDelivery struct {
	pushes.Delivery
	answer pushes.Answer
}

// fold stores deliveries for one record in one write. Written one by one, they would spoil each other's compare-and-swap.
func (g *Gateway) fold(ctx context.Context, all []*pendingDelivery) error {
	record := pushes.RecordOf(all[0].Push)
	if err := g.placeAfterCommon(ctx, record, all); err != nil {
		return err
	}
	var unread error
	err := bus.Update(ctx, g.Bus, &pb.Tag{Image: record.Name()}, func(stored *pb.Tag) proto.Message {
		if unread = g.noteExpiry(ctx, stored, all); unread != nil {
			return nil
		}
		tag := stored
		for _, pending := range all {
			pending.answer = pushes.Accept(tag, pending.Delivery, time.Now())
			tag = cmp.Or(pending.answer.Tag, tag)
		}
		if tag == stored {
			return nil
		}
		return tag
	})
	return errors.Join(err, unread)
}

// noteExpiry keeps the replay of an old push from counting as new. A tag without pushes may have had some that expired, so
// its dated deliveries are told up to what time tags have expired.
func (g *Gateway) noteExpiry(ctx context.Context, stored *pb.Tag, all []*pendingDelivery) error {
	isDated := func(pending *pendingDelivery) bool { return pending.Push.GetDated() != nil }
	if len(stored.GetPushes()) > 0 || !slices.ContainsFunc(all, isDated) {
		return nil
	}
	cursor, _, err := bus.Get(ctx, g.Bus, &pb.Cursor{Source: bus.ExpiredTags})
	for _, pending := range all {
		pending.ExpiredUpTo = cursor.GetTime()
	}
	return err
}
