package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A client that takes nothing of a stream for a while is dropped, and what served it is let go. It is told so if it reads
// on before long. Otherwise its connection is closed, since nothing can be said past what it has not read.

const (
	defaultSendTimeout = 10 * time.Second
	// closeAfterTimeouts is how long any write may take, in multiples of SendTimeout.
	closeAfterTimeouts = 3
	// maxStreams leaves most connections to pushes, and most of the consumers that NATS allows a stream to others.
	maxStreams = 512
	// maxListings bounds the streams that gather their whole answer before they send it. Further ones wait.
	maxListings = 16
	// sendBuffer is what the kernel may hold for a client. Left to itself it holds megabytes.
	sendBuffer = 128 << 10
)

var (
	droppedReaders = promauto.NewCounter(prometheus.CounterOpts{
		Name: "sexton_slow_readers_dropped_total", Help: "Streams that the gateway has ended because their client did not read.",
	})
	errTooManyStreams = fmt.Errorf("the gateway is serving %d streams already; close some `sexton log --follow`, or try again", maxStreams)
)

func (g *Gateway) sendTimeout() time.Duration { return cmp.Or(g.SendTimeout, defaultSendTimeout) }

// BoundBuffers limits what the kernel holds for each client of a TCP listener.
func BoundBuffers(listener net.Listener) net.Listener { return boundedListener{listener} }

type boundedListener struct{ net.Listener }

func (l boundedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, isTCP := conn.(*net.TCPConn); isTCP {
		_ = tcp.SetWriteBuffer(sendBuffer) // If this fails, the buffer is only larger.
	}
	return conn, err
}

// withWriteDeadlines closes the connection of a client that takes nothing of an answer.
func (g *Gateway) withWriteDeadlines(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		timed := timedWriter{w, http.NewResponseController(w), closeAfterTimeouts * g.sendTimeout()}
		defer timed.extend() // The server has yet to write the end, and then lifts the deadline.
		next.ServeHTTP(timed, r)
	})
}

type timedWriter struct {
	http.ResponseWriter
	connection *http.ResponseController
	timeout    time.Duration
}

func (w timedWriter) extend() {
	_ = w.connection.SetWriteDeadline(time.Now().Add(w.timeout)) // Only a test's recorder has no deadlines.
}

func (w timedWriter) Write(data []byte) (int, error) {
	w.extend()
	return w.ResponseWriter.Write(data)
}

func (w timedWriter) Flush() {
	w.extend()
	_ = w.connection.Flush() // If this fails, the next write does too, and reports it.
}

func (w timedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// slowReaders bounds the number of streams, and ends those whose client does not read.
type slowReaders struct {
	*Gateway
}

func (slowReaders) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc { return next }

func (slowReaders) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

func (s slowReaders) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		stream := &watchedStream{StreamingHandlerConn: conn, gateway: s.Gateway, ctx: ctx, drop: cancel}
		defer stream.releaseSlots()
		err := next(ctx, stream)
		if err == nil || !errors.Is(context.Cause(ctx), errTooSlow) {
			return err
		}
		droppedReaders.Inc()
		if s.logLimit.Allow() {
			s.Log.InfoContext(ctx, "dropped a client that did not read", "method", conn.Spec().Procedure, "from", conn.Peer().Addr)
		}
		return connect.NewError(connect.CodeResourceExhausted, fmt.Errorf(
			"%w: it took nothing for %s; write the output to a file, or ask for less", errTooSlow, s.sendTimeout()))
	}
}

var errTooSlow = errors.New("the gateway has dropped this client for reading too slowly")

// watchedStream is a stream that holds slots of the gateway's limits, and is dropped if a send takes too long.
type watchedStream struct {
	connect.StreamingHandlerConn
	gateway *Gateway
	ctx     context.Context //nolint:containedctx // Send and Receive take none.
	drop    context.CancelCauseFunc

	// streaming and listing say which slots the stream holds.
	streaming, listing bool
}

// Receive takes the stream's slots once its request has been let in.
func (s *watchedStream) Receive(request any) error {
	if err := s.StreamingHandlerConn.Receive(request); err != nil || s.streaming {
		return err
	}
	s.streaming = s.gateway.limits.streams.TryAcquire(1)
	if !s.streaming {
		return connect.NewError(connect.CodeResourceExhausted, errTooManyStreams)
	}
	switch request.(type) {
	case *pb.QueueRequest, *pb.ListDeadRequest:
		s.listing = s.gateway.limits.listings.Acquire(s.ctx, 1) == nil
	}
	return s.ctx.Err()
}

func (s *watchedStream) releaseSlots() {
	if s.streaming {
		s.gateway.limits.streams.Release(1)
	}
	if s.listing {
		s.gateway.limits.listings.Release(1)
	}
}

func (s *watchedStream) Send(response any) error {
	timer := time.AfterFunc(s.gateway.sendTimeout(), func() { s.drop(errTooSlow) })
	err := s.StreamingHandlerConn.Send(response)
	if !timer.Stop() {
		s.drop(errTooSlow) // The timer's function may not have run yet.
		return errTooSlow
	}
	return err
}
