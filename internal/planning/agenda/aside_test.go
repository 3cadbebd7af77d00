package agenda_test

import (
	"iter"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// faulty wants one command for each object. It panics in one of its methods: in those that decide, for the object "bad".
type faulty struct{ in string }

func (*faulty) Name() string { return "faulty" }

func (f *faulty) trip(method string) {
	if f.in == method {
		panic("a fault in " + method)
	}
}

func (f *faulty) Affected(_ *view.Cluster, record proto.Message, touch func(string)) {
	f.trip("Affected")
	switch r := record.(type) {
	case *pb.Cluster:
		touch(policy.Everything)
	case *pb.Object:
		touch(r.GetRef().GetUid())
	case *pb.Removed:
		touch(policy.Stored)
	}
}

func (f *faulty) Candidates(cluster *view.Cluster, touch func(string)) {
	f.trip("Candidates")
	for object := range cluster.Objects() {
		touch(object.GetRef().GetUid())
	}
}

func (f *faulty) Unblocked(*view.Cluster, time.Time) iter.Seq2[string, func() policy.Decision] {
	return func(yield func(string, func() policy.Decision) bool) {
		f.trip("Unblocked")
		if f.in == "a turn" {
			yield("bad", func() policy.Decision { panic("a fault in a turn") })
		}
	}
}

func (f *faulty) Decide(cluster *view.Cluster, uid string, _ time.Time) policy.Decision {
	key := view.Key{Job: f.Name(), UID: uid}
	decided := &pb.Case{
		Cluster: cluster.Name, Key: key.Proto(), Subject: cluster.Object(uid).GetRef(), Serial: 7,
		Commands: []*pb.Command{{Id: uid, Cluster: cluster.Name}}, Occupies: []string{"limit"},
	}
	if uid == "bad" {
		f.trip("Decide")
		if f.in == "its text" {
			decided.Tickets = []string{"\xff"}
		}
	}
	if decided.GetSubject() == nil {
		return policy.Decision{}
	}
	if before := cluster.Case(key); len(before.GetCommands()) > 0 && len(decided.GetTickets()) == 0 {
		return policy.Decision{Case: before}
	}
	return policy.Decision{Case: decided}
}

// bench is a planner with that job, and the objects "bad" and "good".
type bench struct {
	*testing.T
	job     *faulty
	agenda  *agenda.Agenda
	log     []proto.Message
	entries int
	now     time.Time
}

func newBench(t *testing.T, faultIn string) *bench {
	t.Helper()
	b := &bench{T: t, job: &faulty{in: faultIn}, now: time.Unix(1, 0)}
	b.failover()
	b.put(&pb.Cluster{Name: "c"}, object("bad"), object("good"))
	return b
}

func object(uid string) *pb.Object {
	return &pb.Object{Cluster: "c", Ref: &pb.Ref{ApiVersion: "v1", Kind: "Thing", Name: uid, Uid: uid}}
}

func (b *bench) cluster() *view.Cluster { return b.agenda.View.Cluster("c") }

func (b *bench) failover() {
	b.agenda = agenda.New(append(slices.Clone(jobs.All), &job.Definition{Name: b.job.Name(), Policy: b.job}), false)
	b.agenda.OnPanic = func(any, []byte) {}
	for _, record := range b.log {
		b.agenda.Load(record)
	}
	b.agenda.Review()
	b.put()
}

func (b *bench) put(records ...proto.Message) {
	b.Helper()
	b.log, b.now = append(b.log, records...), b.now.Add(time.Second)
	for _, record := range records {
		b.agenda.Apply(record)
	}
	for range 10 {
		batch := b.agenda.Decide(b.cluster(), b.now)
		if batch.Empty() {
			return
		}
		b.log, b.entries = append(b.log, batch.Records...), b.entries+len(batch.Notes)
	}
	b.Fatal("the planner does not come to rest")
}

func (b *bench) letter() *pb.Outcome {
	return b.cluster().SetAside(view.Key{Job: "faulty", UID: "bad"})
}

func (b *bench) resolve(resolution pb.Outcome_Resolution) {
	letter := proto.CloneOf(b.letter())
	letter.Resolution = resolution
	b.put(letter)
}

func (b *bench) expect(letters, entries int, commands ...string) {
	b.Helper()
	var got []string
	for _, command := range agenda.Unfinished(b.cluster()) {
		got = append(got, command.GetId())
	}
	outcomes := slices.Collect(b.cluster().Outcomes())
	if !slices.Equal(got, commands) || len(outcomes) != letters || b.entries != entries {
		b.Fatalf("got commands for %q, %d entries and the letters %v; want %q, %d and %d",
			got, b.entries, outcomes, commands, entries, letters)
	}
}

func TestACaseThatCannotBeDecidedIsOneDeadLetterUntilARetryWorks(t *testing.T) {
	for _, fault := range []string{"Decide", "a turn", "its text"} {
		t.Run(fault, func(t *testing.T) {
			b := newBench(t, "")
			b.job.in = fault
			b.put(object("bad"))
			b.expect(1, 1, "good")
			kept := b.cluster().Case(view.Key{Job: "faulty", UID: "bad"})
			if entry := b.letter().GetEntry(); !ledger.Dead(b.letter()) || entry.GetTarget().GetName() != "bad" || kept.GetSerial() != 7 {
				t.Errorf("the letter is %v, and the case %v", b.letter(), kept)
			}
			if occupied := b.cluster().Occupied("limit"); occupied != 1 {
				t.Errorf("%d cases count against the limit", occupied)
			}
			b.failover()
			b.expect(1, 1, "good")

			b.resolve(pb.Outcome_RESOLUTION_RETRY)
			b.expect(1, 2, "good")
			b.job.in = ""
			b.failover()
			b.resolve(pb.Outcome_RESOLUTION_DROP)
			b.expect(1, 2, "good")
			b.resolve(pb.Outcome_RESOLUTION_RETRY)
			b.expect(0, 2, "bad", "good")
		})
	}
}

func TestTheDeadLetterOfACaseEndsWithItsObject(t *testing.T) {
	removal := &pb.Removed{Cluster: "c", Record: &pb.Removed_Object{Object: object("bad").GetRef()}}
	t.Run("at once if its policy sees that", func(t *testing.T) {
		b := newBench(t, "its text")
		b.put(removal)
		b.expect(0, 1, "good")
	})
	t.Run("and otherwise once it is dropped", func(t *testing.T) {
		b := newBench(t, "Decide")
		b.put(removal)
		b.expect(1, 1, "good")
		b.resolve(pb.Outcome_RESOLUTION_DROP)
		b.expect(0, 1, "good")
	})
}

func TestAPanicOutsideAnyCaseIsOneDeadLetterAndStopsNoCase(t *testing.T) {
	for _, fault := range []string{"Affected", "Candidates", "Unblocked"} {
		t.Run(fault, func(t *testing.T) {
			b := newBench(t, fault)
			b.expect(1, 1, "bad", "good")
			b.failover()
			b.expect(1, 1, "bad", "good")
		})
	}
}
