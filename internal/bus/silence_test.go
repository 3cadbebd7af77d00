package bus_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const create, info, next = "$JS.API.CONSUMER.CREATE.>", "$JS.API.CONSUMER.INFO.>", "$JS.API.CONSUMER.MSG.NEXT.>"

// startDeaf starts a server that holds facts, and returns a bus whose requests on some subjects get no answer, as when
// the server that should answer has died. The JetStream client that it returns is always answered.
func startDeaf(t *testing.T, unanswered ...string) (*bus.Bus, jetstream.JetStream) {
	t.Helper()
	restricted := &natsserver.Permissions{Publish: &natsserver.SubjectPermission{Deny: unanswered}}
	node := startOutside(t, &natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true,
		Users: []*natsserver.User{
			{Username: "heard", Password: "heard"},
			{Username: "unheard", Password: "unheard", Permissions: restricted},
		},
	})
	heard := bustest.Connect(t, bus.Options{URL: node.ClientURL(), User: "heard", Password: "heard"}, "planner")
	bustest.Prepare(t, heard)
	must(t, heard.PutAll(t.Context(), bustest.Facts("unread", 3)))
	conn, err := nats.Connect(node.ClientURL(), nats.UserInfo("heard", "heard"))
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(t, err)
	return bustest.Connect(t, bus.Options{URL: node.ClientURL(), User: "unheard", Password: "unheard"}, "watcher"), js
}

// catchUpOnALostStream begins once the client is trying in vain to replace its consumer.
func catchUpOnALostStream(ctx context.Context, b *bus.Bus, js jetstream.JetStream) error {
	reader, err := b.ReadState(ctx, bus.Everything)
	if err != nil {
		return errors.Join(errSetUp, err)
	}
	defer reader.Close()
	if err := js.DeleteStream(ctx, "SEXTON_STATE"); err != nil {
		return errors.Join(errSetUp, err)
	}
	attempts, err := js.Conn().SubscribeSync("$JS.API.CONSUMER.CREATE.SEXTON_STATE.*." + string(bus.Everything))
	if err == nil {
		_, err = attempts.NextMsgWithContext(ctx)
	}
	if err != nil {
		return errors.Join(errSetUp, err)
	}
	return reader.CatchUp(ctx, func(bus.Message) error { return nil })
}

var errSetUp = errors.New("the case could not be set up")

// A service reads with no deadline, and keeps its lease meanwhile. So a read that hangs stops its standby too.
func TestAReadThatGetsNoAnswerFails(t *testing.T) {
	t.Parallel()
	type read func(context.Context, *bus.Bus, jetstream.JetStream) error
	scan := func(ctx context.Context, b *bus.Bus, _ jetstream.JetStream) error {
		return bus.Scan(ctx, b, bus.Objects("fenced"), func(*pb.Object) {})
	}
	cases := map[string]struct {
		unanswered []string
		read       read
	}{
		"a scan that cannot begin":             {[]string{create}, scan},
		"a scan whose server has died":         {[]string{info, next}, scan},
		"a scan whose server delivers nothing": {[]string{next}, scan},
		"a scan whose stream is lost":          {[]string{next}, catchUpOnALostStream},
		"a watch of heartbeats that cannot begin": {[]string{create}, func(ctx context.Context, b *bus.Bus, _ jetstream.JetStream) error {
			return b.WatchInstances(ctx, func(*pb.Instance) {})
		}},
	}
	var waiting sync.WaitGroup // The cases run all at once, since each only waits.
	for name, c := range cases {
		b, js := startDeaf(t, c.unanswered...)
		result := make(chan error, 1)
		go func() { result <- c.read(t.Context(), b, js) }()
		waiting.Go(func() {
			select {
			case err := <-result:
				if err == nil || errors.Is(err, errSetUp) {
					t.Errorf("%s: %v", name, err)
				}
			case <-time.After(time.Minute):
				t.Errorf("%s hangs", name)
			}
		})
	}
	waiting.Wait()
}
