package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// These faults strike the server behind the channels. The second also kills both notifiers just before it is back.
const (
	ReceiverDown = "receiver down"
	KillUnsent   = "kill -9 with a notification unsent"
)

// teamChannel is for otherNamespace alone.
const teamChannel = "team"

// channel is one of the notifiers' channels.
type channel struct {
	name string
	// selection is in the words of the channels file, and selects says the same for the judge.
	selection string
	selects   func(*pb.Entry) bool
}

// channels lists those that are alive. A channel gets its messages after a gap in its entries, so it is the narrow ones that
// are sent to amid the faults.
var channels = []channel{
	{"all", "events: ['*']", func(*pb.Entry) bool { return true }},
	{"expired", "events: [Expired]", func(e *pb.Entry) bool { return e.GetReason() == "Expired" }},
	{teamChannel, "events: ['*'], namespaces: [" + otherNamespace + "]", func(e *pb.Entry) bool {
		return e.GetTarget().GetNamespace() == otherNamespace
	}},
}

func (r *run) channelsFile() string { return filepath.Join(r.Dir, "channels.yaml") }

// startReceiver starts the server behind the channels, and writes their file. The first in it is always dead.
func (r *run) startReceiver() (err error) {
	if r.receiver, err = rig.StartReceiver("127.0.0.1"); err != nil {
		return err
	}
	text := "channels:\n"
	for _, c := range append([]channel{{name: rig.DeadChannel, selection: "events: ['*']"}}, channels...) {
		text += fmt.Sprintf("  - {name: %s, url: '%s/%[1]s', %[3]s}\n", c.name, r.receiver.URL, c.selection)
	}
	return os.WriteFile(r.channelsFile(), []byte(text), 0o600)
}

// stopReceiver has the receiver refuse everything, for long enough that a new entry of the team's is sent to it.
func (r *run) stopReceiver(ctx context.Context, f *fault, victims []*service) error {
	r.receiver.Down.Store(true)
	f.where = ""
	f.length += 8 * time.Second
	f.end = func() error {
		for _, s := range victims {
			s.Kill()
		}
		r.receiver.Down.Store(false)
		return r.restartAll(ctx, victims)
	}

	m := r.newMaker(ctx)
	m.rule = expiringRule
	const expired = "namespace: " + otherNamespace + ", annotations: {sexton.dev/expires: '2020-01-01'}"
	m.expectDeleted(m.make(m.Cluster, "v1", "ConfigMap", m.name("told"), expired, ""))
	return m.err
}
