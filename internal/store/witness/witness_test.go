package witness_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/store/witness"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(minute int) *timestamppb.Timestamp {
	return timestamppb.New(start.Add(time.Duration(minute) * time.Minute))
}

func mark(store string, serial int) *pb.Mark {
	return &pb.Mark{Cluster: "eu", Store: store, Serial: uint64(serial), Time: at(serial)}
}

func witnessOf(t *testing.T, serial int, restraints *pb.Restraints) *pb.Witness {
	t.Helper()
	packed, err := witness.Pack(restraints)
	if err != nil {
		t.Fatal(err)
	}
	return &pb.Witness{Mark: mark("a", serial), Time: at(serial), Restraints: packed}
}

func TestWhichPausesAStoreHasLost(t *testing.T) {
	pause := &pb.Pause{Time: at(4), Actor: "on-call"}
	lifted := func(pause *pb.Pause) *pb.Controls { return pauses.Lift(nil, []*pb.Pause{pause}) }
	manyLifted := &pb.Controls{}
	for i := range 300 {
		manyLifted = pauses.Lift(manyLifted, []*pb.Pause{{Rule: fmt.Sprint("ReapRule/", i)}})
	}
	hold := func(reason string, minute int) *pb.Pause { return &pb.Pause{Reason: reason, Time: at(minute)} }
	for name, c := range map[string]struct {
		serial   int
		controls *pb.Controls
		lost     int
		reason   string
	}{
		"a sound store":                           {5, pauses.Add(nil, pause), 0, ""},
		"resumed while the watcher was down":      {5, lifted(pause), 0, ""},
		"resumed through an earlier release":      {5, lifted(&pb.Pause{}), 0, ""},
		"resumed among more than are remembered":  {5, manyLifted, 0, ""},
		"etcd was restored":                       {6, nil, 0, ""},
		"the pause is gone":                       {5, nil, 1, ledger.StoreDamaged},
		"a copy from before the pause":            {3, nil, 1, ledger.StoreRestored},
		"a copy that knows an earlier pause only": {3, lifted(&pb.Pause{Time: at(1)}), 1, ledger.StoreRestored},
		"a copy made by an earlier release":       {0, lifted(&pb.Pause{}), 1, ledger.StoreRestored},
		"a copy that has the pause":               {4, pauses.Add(nil, pause), 0, ledger.StoreRestored},
		"a copy with a hold that was ended":       {3, lifted(hold(ledger.StoreRestored, 2)), 1, ledger.StoreRestored},
		"the planner has found damage":            {3, pauses.Add(nil, hold(ledger.StoreDamaged, 9)), 1, ledger.StoreDamaged},
		"a restore whose hold has been ended":     {3, lifted(hold(ledger.StoreRestored, 9)), 1, ""},
	} {
		store := witness.Store{Mark: mark("a", c.serial), Controls: c.controls}
		loss := witness.Compare(store, witness.Rulings{}, witnessOf(t, 5, &pb.Restraints{Pauses: []*pb.Pause{pause, {Cluster: "us"}}}))
		if len(loss.Pauses) != c.lost || loss.Reason != c.reason || (loss.Message == "") != (c.reason == "") {
			t.Errorf("%s: got %+v", name, loss)
		}
	}
	if loss := witness.Compare(witness.Store{Mark: mark("a", 0)}, witness.Rulings{}, nil); loss.Reason != "" {
		t.Errorf("without a witness: %+v", loss)
	}
}

func TestWhichRefusalsAStoreHasLost(t *testing.T) {
	ruling := func(kind pb.Ruling_Kind, minute int) map[string]*pb.Ruling {
		return map[string]*pb.Ruling{"t": {Ticket: "t", Kind: kind, Time: at(minute)}}
	}
	rejected, removed := ruling(pb.Ruling_KIND_REJECTED, 4), map[string]*pb.Ruling{"t": nil}
	for name, c := range map[string]struct {
		serial  int
		rulings map[string]*pb.Ruling
		lost    int
	}{
		"a sound store":                     {5, rejected, 0},
		"taken back":                        {5, ruling(pb.Ruling_KIND_APPROVED, 6), 0},
		"cleared away":                      {5, removed, 0},
		"gone without a trace":              {5, nil, 1},
		"a copy with an earlier approval":   {3, ruling(pb.Ruling_KIND_APPROVED, 2), 1},
		"a copy with an earlier removal":    {3, removed, 1},
		"a copy that has had a new verdict": {3, ruling(pb.Ruling_KIND_APPROVED, 9), 0},
	} {
		own := witnessOf(t, 5, &pb.Restraints{Refusals: []*pb.Ruling{rejected["t"]}})
		store := witness.Store{Mark: mark("a", c.serial)}
		if lost := witness.LostRefusals(store, witness.Rulings{ByTicket: c.rulings}, own); len(lost) != c.lost {
			t.Errorf("%s: got %v", name, lost)
		}
	}
}

func TestWitnessesAlwaysFitALease(t *testing.T) {
	many := &pb.Restraints{Pauses: []*pb.Pause{{Note: "the incident"}}}
	for range 5000 {
		many.Refusals = append(many.Refusals, &pb.Ruling{Ticket: rand.Text(), TargetUid: rand.Text()})
	}
	own := witnessOf(t, 5, many)
	kept := witness.Unpack(own)
	if len(kept.GetPauses()) != 1 || len(kept.GetRefusals()) < 500 || len(kept.GetRefusals())+int(kept.GetLeftOut()) != 5000 {
		t.Fatalf("%d refusals were kept and %d left out", len(kept.GetRefusals()), kept.GetLeftOut())
	}
	loss := witness.Compare(witness.Store{Mark: mark("a", 1)}, witness.Rulings{}, own)
	if !strings.Contains(loss.Message, "lost for good") {
		t.Errorf("it says: %s", loss.Message)
	}
	annotations := map[string]string{"note": "someone else's", "store.sexton.dev/x": "{"}
	for i := range 100 {
		next := &pb.Witness{Mark: mark(fmt.Sprint(i), 1), Time: at(i), Restraints: own.GetRestraints()}
		annotations, _ = witness.With(annotations, next)
		if size := len(fmt.Sprint(annotations)); size > 256<<10 || witness.In(annotations)[witness.Key(next.GetMark())] == nil {
			t.Fatalf("with %d witnesses the annotations have %d bytes, or lack the last", i+1, size)
		}
	}
	if annotations["note"] == "" || witness.In(annotations)[witness.Key(mark("98", 1))] == nil {
		t.Error("something other than the oldest witnesses has gone")
	}
}

func TestOnlyAWitnessThatChangesIsAnotherSexton(t *testing.T) {
	var others witness.Others
	other := func(minute int) *pb.Witness {
		return &pb.Witness{Mark: mark("b", 1), Writer: "pod-b", Time: at(minute)}
	}
	stopped := other(9)
	stopped.Stopped = true
	for i, step := range []struct {
		seen    *pb.Witness
		second  int
		news    bool
		running int
	}{
		{other(1), 0, false, 0}, // It may have been left behind.
		{other(1), 1, false, 0},
		{other(2), 2, true, 1},
		{other(3), 12, false, 1},
		{other(3), 50, false, 0},
		{other(4), 51, true, 1},
		{stopped, 52, false, 0},
		{&pb.Witness{Mark: &pb.Mark{Cluster: "another name", Store: "a"}, Time: at(10)}, 53, false, 0},
	} {
		now := start.Add(time.Duration(step.second) * time.Second)
		news := others.Observe(map[string]*pb.Witness{"key": step.seen}, mark("a", 1), now)
		if running := others.Running(now); news != step.news || len(running) != step.running {
			t.Errorf("step %d: news is %t, and %v run", i, news, running)
		}
	}
}

func TestAPauseForNamespacesIsLostByItsWholeScope(t *testing.T) {
	own, other := &pb.Pause{Time: at(4), Namespaces: []string{"a"}}, &pb.Pause{Time: at(4), Namespaces: []string{"b"}}
	seen := witnessOf(t, 6, &pb.Restraints{Pauses: []*pb.Pause{own}})
	for name, c := range map[string]struct {
		serial   int
		controls *pb.Controls
		lost     int
	}{
		"another's pause is no stand-in":           {6, pauses.Add(nil, other), 1},
		"nor is a pause of everything":             {6, pauses.Add(nil, &pb.Pause{}), 1},
		"its resume may have made way for another": {6, pauses.Lift(nil, []*pb.Pause{other}), 0},
		"an old copy knows only another's resume":  {3, pauses.Lift(nil, []*pb.Pause{other}), 1},
	} {
		lost := witness.LostPauses(witness.Store{Mark: mark("a", c.serial), Controls: c.controls}, seen)
		if len(lost) != c.lost || c.lost == 1 && pauses.Find(lost, own) == nil {
			t.Errorf("%s: lost %v", name, lost)
		}
	}
}
