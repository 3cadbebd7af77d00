package bus_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/bus/server"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const leaseKey = "lease.fenced.watcher"

// linked is a watcher whose connection can be interrupted, and another service whose connection cannot.
type linked struct {
	*testing.T
	options        bus.Options
	link           *bustest.Link
	watcher, other *bus.Bus
}

func newLinked(t *testing.T) *linked {
	t.Helper()
	t.Parallel()
	l := &linked{T: t, options: bustest.StartListening(t)}
	l.link = bustest.NewLink(t, l.options)
	l.other = bustest.Connect(t, l.options, services.Watcher)
	l.watcher = bustest.Connect(t, l.link.Options, services.Watcher)
	bustest.Prepare(t, l.other)
	return l
}

// lead returns once the watcher has the lease. The channel gets why it has lost it.
func (l *linked) lead() <-chan error {
	leading := make(chan struct{})
	ended := make(chan error, 1)
	go func() {
		ended <- l.watcher.Lead(l.Context(), "fenced", func() {}, func(ctx context.Context) error {
			close(leading)
			<-ctx.Done()
			return nil
		})
	}()
	<-leading
	return ended
}

func (l *linked) leases() jetstream.KeyValue {
	l.Helper()
	js, err := jetstream.New(bustest.Dial(l.T, l.options))
	must(l.T, err)
	bucket, err := js.KeyValue(l.Context(), "SEXTON_PRESENCE")
	must(l.T, err)
	return bucket
}

func (l *linked) awaitRenewals(ended <-chan error, count uint64) {
	l.Helper()
	bucket := l.leases()
	first, err := bucket.Get(l.Context(), leaseKey)
	must(l.T, err)
	bustest.Eventually(l.T, func() error {
		if len(ended) > 0 {
			l.Fatal(<-ended)
		}
		entry, err := bucket.Get(l.Context(), leaseKey)
		if err == nil && entry.Revision() < first.Revision()+count {
			return errors.New("the lease is not renewed")
		}
		return err
	})
}

func TestALeaseOutlastsFailedRenewalsAndLostReplies(t *testing.T) {
	l := newLinked(t)
	ended := l.lead()
	l.link.Blip(t, 5)
	l.awaitRenewals(ended, 1)
	(<-l.link.Delay("$KV.SEXTON_PRESENCE.lease"))()
	l.awaitRenewals(ended, 5)
}

func TestALeaseIsLostInAnOutageThatIsLonger(t *testing.T) {
	l := newLinked(t)
	ended := l.lead()
	l.link.Down()
	if err := <-ended; !bus.IsInterruption(err) {
		t.Errorf("it ended with %v", err)
	}
}

func TestALeaseThatAnotherHoldsIsNeitherRenewedNorGivenUp(t *testing.T) {
	l := newLinked(t)
	ended := l.lead()
	bucket := l.leases()
	_, err := bucket.PutString(t.Context(), leaseKey, "another")
	must(t, err)
	if err := <-ended; err == nil {
		t.Error("it ended without an error")
	}
	if entry, err := bucket.Get(t.Context(), leaseKey); err != nil || string(entry.Value()) != "another" {
		t.Errorf("the lease is now %v: %v", entry, err)
	}
}

func version(number int) bus.Event {
	return bus.Event{Data: &pb.Object{Cluster: "fenced", Ref: &pb.Ref{Kind: "Pod", Uid: "a"}, ResourceVersion: fmt.Sprint(number)}}
}

func (l *linked) beginTerm() *bus.Term {
	l.Helper()
	term, err := l.watcher.BeginTerm(l.Context(), "fenced", false)
	must(l.T, err)
	must(l.T, term.Put(l.Context(), bus.Event{Data: &pb.Cluster{Name: "fenced"}}))
	return term
}

func (l *linked) expectVersion(want string) {
	l.Helper()
	if fact, _ := bustest.Get(l.T, l.other, version(0).Data.(*pb.Object)); fact.GetResourceVersion() != want {
		l.Errorf("the state has version %q, want %q", fact.GetResourceVersion(), want)
	}
}

func TestAWriteThatWasInterruptedIsRepeatedAndCannotLandLate(t *testing.T) {
	l := newLinked(t)
	term := l.beginTerm()
	delayed := l.link.Delay("sexton.state.object")
	must(t, term.Put(t.Context(), version(1)))
	must(t, term.Put(t.Context(), version(2)))
	(<-delayed)()
	l.expectVersion("2")
	if _, account := bustest.Get(t, l.other, &pb.Cluster{Name: "fenced"}); account < term.Fence() {
		t.Errorf("the watcher's account is at %d, and its term's message at %d makes readers forget it", account, term.Fence())
	}
}

func TestABatchThatWasCutInTheMiddleIsRepeatedWholeAndCannotLandLate(t *testing.T) {
	l := newLinked(t)
	term := l.beginTerm()
	delayed := l.link.Delay("sexton.state.object.fenced.Pod.a ")
	batch := slices.Concat(bustest.Facts("before", 20), []bus.Event{version(1)}, bustest.Facts("after", 20))
	must(t, term.Put(t.Context(), batch...))
	must(t, term.Put(t.Context(), version(2)))
	(<-delayed)()
	l.expectVersion("2")
	if stored := bustest.Records[*pb.Object](t, l.other, bus.Objects("fenced")); len(stored) != len(batch) {
		t.Errorf("the state has %d facts", len(stored))
	}
}

func TestARenewalOfATermWhoseReplyWasLostIsKnownForItsOwn(t *testing.T) {
	l := newLinked(t)
	term := l.beginTerm()
	delayed := l.link.Delay("sexton.state.term")
	go func() { (<-delayed)() }()
	must(t, term.Renew(t.Context()))
	must(t, term.Put(t.Context(), version(1)))
}

func TestATermIsNotTakenBackFromASuccessorAfterAnInterruption(t *testing.T) {
	l := newLinked(t)
	term := l.beginTerm()
	delayed := l.link.Delay("sexton.state.object")
	stored := make(chan error)
	go func() { stored <- term.Put(t.Context(), version(1)) }()
	deliver := <-delayed
	successor, err := l.other.BeginTerm(t.Context(), "fenced", false)
	must(t, err)
	if err := <-stored; !errors.Is(err, bus.ErrDeposed) {
		t.Errorf("the former holder got %v", err)
	}
	must(t, successor.Put(t.Context(), version(2)))
	deliver()
	l.expectVersion("2")
}

// The copy has the term's message, and is of the same stream, so no compare-and-swap tells it from the original.
func TestATermEndsWhenItsServerComesBackOnACopyOfItsFolder(t *testing.T) {
	t.Parallel()
	start := func(dir string) bus.Options {
		embedded := bustest.StartServer(t, server.Options{DataDir: dir, Listen: "127.0.0.1:0"})
		return bus.Options{URL: "nats://" + embedded.Address()}
	}
	original, copied := t.TempDir(), t.TempDir()
	l := &linked{T: t, link: bustest.NewLink(t, start(original))}
	l.watcher = bustest.Connect(t, l.link.Options, services.Watcher)
	bustest.Prepare(t, l.watcher)
	term := l.beginTerm()
	must(t, os.CopyFS(copied, os.DirFS(original)))
	options := start(copied)
	l.link.Down()
	l.link.Up(options)

	if err := term.Put(t.Context(), version(1)); !errors.Is(err, bus.ErrDiscontinued) {
		t.Errorf("a write got %v", err)
	}
	l.other = bustest.Connect(t, options, services.Watcher)
	l.expectVersion("")
}

// snapshot returns a function that puts the state stream back to what it is now, while its server runs on.
func (l *linked) snapshot() (restore func()) {
	l.Helper()
	conn := bustest.Dial(l.T, l.options)
	ask := func(subject string, body []byte) (reply map[string]json.RawMessage) {
		msg, err := conn.Request(subject, body, time.Minute)
		must(l.T, err)
		if len(msg.Data) > 0 && (json.Unmarshal(msg.Data, &reply) != nil || reply["error"] != nil) {
			l.Fatalf("%s: %s", subject, msg.Data)
		}
		return reply
	}
	inbox, err := conn.SubscribeSync(nats.NewInbox())
	must(l.T, err)
	about := ask("$JS.API.STREAM.SNAPSHOT.SEXTON_STATE", fmt.Appendf(nil, `{"deliver_subject": %q, "no_consumers": true}`, inbox.Subject))
	var chunks [][]byte
	for len(chunks) == 0 || len(chunks[len(chunks)-1]) > 0 {
		chunk, err := inbox.NextMsg(time.Minute)
		must(l.T, err)
		chunks = append(chunks, chunk.Data)
		_ = chunk.Respond(nil) // Only some chunks ask for that.
	}
	return func() {
		ask("$JS.API.STREAM.DELETE.SEXTON_STATE", nil)
		request := fmt.Appendf(nil, `{"config": %s, "state": %s}`, about["config"], about["state"])
		accepted := ask("$JS.API.STREAM.RESTORE.SEXTON_STATE", request)
		var subject string
		must(l.T, json.Unmarshal(accepted["deliver_subject"], &subject))
		for _, chunk := range chunks {
			ask(subject, chunk)
		}
	}
}

func TestATermEndsWhenTheStateIsPutBackWithoutAnyInterruption(t *testing.T) {
	for name, sinceRestore := range map[string]int{"behind": 0, "and has already caught up": 5} {
		t.Run(name, func(t *testing.T) {
			l := newLinked(t)
			l.beginTerm()
			restore := l.snapshot()
			must(t, l.other.PutAll(t.Context(), bustest.Facts("lost", 3)))
			since, err := l.watcher.Continuity(t.Context())
			must(t, err)
			restore()
			must(t, l.other.PutAll(t.Context(), bustest.Facts("later", sinceRestore)))
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if err := since.Guard(ctx); !errors.Is(err, bus.ErrDiscontinued) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestATermOutlastsChangesOfTheStreamsLeaders(t *testing.T) {
	t.Parallel()
	options := startCluster(t)
	b := bustest.Connect(t, options, services.Watcher)
	conn := bustest.Dial(t, options)
	bustest.Prepare(t, b)
	must(t, b.Lead(t.Context(), "fenced", func() {}, func(ctx context.Context) error {
		term, err := b.BeginTerm(ctx, "fenced", false)
		for i := 0; err == nil && i < 2; i++ {
			stream := []string{"SEXTON_STATE", "KV_SEXTON_PRESENCE"}[i]
			must(t, conn.PublishRequest("$JS.API.STREAM.LEADER.STEPDOWN."+stream, nats.NewInbox(), nil))
			for j := 0; err == nil && j < 20; j++ {
				err = term.Put(ctx, bustest.Facts(fmt.Sprint(i, "-", j, "-"), 3)...)
			}
		}
		return err
	}))
	if stored := bustest.Records[*pb.Object](t, b, bus.Objects("fenced")); len(stored) != 2*20*3 {
		t.Errorf("the state has %d facts", len(stored))
	}
}
