package gateway

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/ledger"
	"github.com/sexton-dev/sexton/internal/pushes"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// bodyTimeout keeps a slow sender from holding a connection. It cannot be the server's, which also serves streams.
const bodyTimeout = 10 * time.Second

var deliveries = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "sexton_pushes_total", Help: "Deliveries of pushes: new, repeat, late, refused or unstored.",
}, []string{"result"})

// takePushes answers 200 only once JetStream has stored every push in the request.
func (g *Gateway) takePushes(decode decoder) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		response, err := g.take(w, r, decode)
		if err == nil {
			reply(w, http.StatusOK, response)
			return
		}
		status, problem := http.StatusServiceUnavailable, pushes.Problem{Error: "the push could not be stored; send it again: " + err.Error()}
		if bad, ok := errors.AsType[*pushes.FieldError](err); ok {
			status, problem = http.StatusBadRequest, pushes.Problem{Error: err.Error(), Field: bad.Field}
		} else if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
			status, problem.Error = http.StatusRequestEntityTooLarge, fmt.Sprintf("the body may have at most %d bytes", maxBody)
		} else if errors.Is(err, errBatchTooLarge) {
			status, problem.Error = http.StatusRequestEntityTooLarge, err.Error()
		}
		if status == http.StatusServiceUnavailable {
			w.Header().Set("Retry-After", "1")
			deliveries.WithLabelValues("unstored").Inc()
		} else {
			deliveries.WithLabelValues("refused").Inc()
		}
		reply(w, status, problem)
	}
}

func (g *Gateway) take(w http.ResponseWriter, r *http.Request, decode decoder) (pushes.Response, error) {
	response := pushes.Response{Accepted: []pushes.Accepted{}}
	body, err := readBody(w, r)
	if err != nil {
		return response, err
	}
	decoded, err := decode(r, body)
	if err != nil {
		return response, err
	}
	for _, delivery := range decoded {
		if err := g.placeLocal(r.Context(), delivery.Push); err != nil {
			return response, err
		}
	}
	for _, delivery := range decoded {
		accepted, err := g.store(r.Context(), delivery)
		if err != nil {
			return response, err
		}
		response.Accepted = append(response.Accepted, accepted)
	}
	return response, nil
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > maxBody {
		return nil, &http.MaxBytesError{Limit: maxBody}
	}
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout)) // only a test's recorder has no deadlines
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, err
	}
	if err != nil {
		return nil, pushes.BadField("body", "could not be read: %v", err)
	}
	_ = connection.SetReadDeadline(time.Time{})
	return bytes.TrimPrefix(body, []byte("\ufeff")), nil
}

// placeLocal gives a local push its cluster, if there is no doubt which one is meant.
func (g *Gateway) placeLocal(ctx context.Context, push *pb.Push) error {
	if !push.GetLocal() || len(push.GetClusters()) > 0 {
		return nil
	}
	names, err := g.clusterNames(ctx)
	if len(names) > 1 {
		return pushes.BadField("clusters", "a local push must name its cluster: one of %s", strings.Join(names, ", "))
	}
	push.Clusters = names
	return err
}

func (g *Gateway) clusterNames(ctx context.Context) (names []string, err error) {
	err = bus.Scan(ctx, g.Bus, bus.Clusters(""), func(cluster *pb.Cluster) { names = append(names, cluster.GetName()) })
	return names, err
}

func (g *Gateway) store(ctx context.Context, delivery pushes.Delivery) (pushes.Accepted, error) {
	ctx, span := telemetry.Tracer().Start(ctx, "store push", trace.WithSpanKind(trace.SpanKindProducer))
	defer span.End()
	push, traced := delivery.Push, telemetry.TraceOf(ctx)
	push.Traceparent, push.Tracestate = traced.Parent, traced.State
	if push.GetId() == "" {
		push.Id = ledger.ID(rand.Text())
	}
	var answer pushes.Answer
	if err := bus.Update(ctx, g.Bus, &pb.Tag{Image: push.GetImage()}, func(stored *pb.Tag) proto.Message {
		if answer = pushes.Accept(stored, delivery, time.Now()); answer.Tag == nil {
			return nil
		}
		return answer.Tag
	}); err != nil {
		span.RecordError(err)
		return pushes.Accepted{}, err
	}
	span.SetAttributes(attribute.String("sexton.service", bus.Gateway), attribute.String("sexton.image", push.GetImage()),
		attribute.String("sexton.cause", answer.PushID), attribute.String("sexton.delivery", string(answer.Kind)))
	deliveries.WithLabelValues(string(answer.Kind)).Inc()
	g.Log.InfoContext(ctx, "took a push", "image", push.GetImage(), "digest", push.GetDigest(), "cause", answer.PushID, "delivery", answer.Kind)
	return pushes.Accepted{
		ID: answer.PushID, Image: push.GetImage(), Digest: push.GetDigest(), Repeat: answer.Kind == pushes.Repeat, Late: answer.Kind == pushes.Late,
	}, nil
}
