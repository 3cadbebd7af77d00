package gateway_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/proto/sexton/v1/sextonv1connect"
	"github.com/sexton-dev/sexton/services/gateway"
)

// listening is a gateway on a loopback port.
type listening struct {
	*server
	client sextonv1connect.SextonServiceClient
	// closed counts the connections that have ended.
	closed atomic.Int64
}

func listen(t *testing.T, timeout time.Duration) *listening {
	t.Helper()
	l := &listening{server: startGateway(t, &gateway.Gateway{SendTimeout: timeout})}
	endpoint := httptest.NewUnstartedServer(l.handler)
	endpoint.Listener = gateway.BoundBuffers(endpoint.Listener)
	endpoint.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			l.closed.Add(1)
		}
	}
	endpoint.Start()
	t.Cleanup(endpoint.Close)
	l.client = sextonv1connect.NewSextonServiceClient(endpoint.Client(), endpoint.URL, connect.WithAcceptCompression("gzip", nil, nil))
	return l
}

// record adds entries, whose ids count from 0.
func (l *listening) record(count, size int) {
	l.Helper()
	events := make([]bus.Event, count)
	for i := range events {
		events[i].Data = &pb.Entry{Id: fmt.Sprint(i), Cluster: "c", Message: strings.Repeat("x", size)}
	}
	if err := l.bus.PutAll(l.Context(), events); err != nil {
		l.Fatal(err)
	}
}

func (l *listening) open(request *pb.LogRequest) *connect.ServerStreamForClient[pb.LogResponse] {
	l.Helper()
	stream, err := l.client.Log(l.Context(), request)
	if err != nil {
		l.Fatal(err)
	}
	l.Cleanup(func() { _ = stream.Close() })
	return stream
}

func TestFollowersThatNeverReadAreDroppedAndCostNoConnectionToNATS(t *testing.T) {
	const followers = 200
	l := listen(t, 500*time.Millisecond)
	l.record(600, 4<<10)
	for range followers {
		l.open(&pb.LogRequest{Follow: true})
	}
	bustest.Eventually(t, func() error {
		if closed := l.closed.Load(); closed < followers {
			return fmt.Errorf("%d followers are left", followers-closed)
		}
		return nil
	})
	if connections := l.bus.Connections(); connections != 1 {
		t.Errorf("the gateway has connected to NATS %d times", connections)
	}
	if stream := l.open(&pb.LogRequest{Limit: 1}); !stream.Receive() {
		t.Errorf("the next client got %v", stream.Err())
	}
}

func TestAFollowerThatIsOnlySlowIsToldWhyItWasDropped(t *testing.T) {
	const timeout = 2 * time.Second
	l := listen(t, timeout)
	l.record(600, 4<<10)
	stream := l.open(&pb.LogRequest{Follow: true})
	time.Sleep(2 * timeout) // This is the client being slow.
	for stream.Receive() {
		continue
	}
	if err := stream.Err(); connect.CodeOf(err) != connect.CodeResourceExhausted || !strings.Contains(err.Error(), "too slowly") {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestALimitOfAnySizeGivesJustTheNewestEntries(t *testing.T) {
	const entries = 1100
	l := listen(t, 0)
	l.record(entries, 1)
	for _, limit := range []int{1, 200, 201, 1000, entries, 1 << 30} {
		var got, want []string
		stream := l.open(&pb.LogRequest{Limit: int32(limit)})
		for stream.Receive() {
			got = append(got, stream.Msg().GetEntry().GetId())
		}
		for i := max(0, entries-limit); i < entries; i++ {
			want = append(want, fmt.Sprint(i))
		}
		if !slices.Equal(got, want) || stream.Err() != nil {
			t.Errorf("a limit of %d gives %d entries: %v", limit, len(got), stream.Err())
		}
	}
}
