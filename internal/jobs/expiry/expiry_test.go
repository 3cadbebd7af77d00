package expiry_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func compile(spec string) *expiry.Rule {
	return expiry.Compile(&pb.Object{Ref: &pb.Ref{Kind: expiry.RuleKind}, Detail: &pb.Object_Rule{Rule: &pb.Rule{SpecJson: spec}}})
}

const (
	ttl     = "sexton.dev/ttl="
	expires = "sexton.dev/expires="
	renewed = "sexton.dev/renewed-at="

	never = "0001-01-01 00:00"
	kept  = "kept"
)

// lifetimes has the end of an object that was created on 2027-01-01, under a rule with a ttl of a day, by its annotations.
var lifetimes = map[string]string{
	"":              "2027-01-02 00:00",
	ttl + "90m":     "2027-01-01 01:30",
	ttl + "1w2d\n":  "2027-01-10 00:00",
	ttl + "Forever": never,

	ttl + "1h;" + renewed + "2027-03-01T10:00:00+02:00": "2027-03-01 09:00",
	ttl + "1h;" + renewed + "2026-01-01":                "2027-01-01 01:00",

	renewed + "2027-03-01":                         "2027-03-02 00:00",
	ttl + "forever;" + expires + "2027-02-01":      "2027-02-01 00:00",
	ttl + "1h;" + expires + "2027-02-01T12:00:00Z": "2027-02-01 12:00",

	ttl:                                    kept,
	ttl + "0s":                             kept,
	ttl + "-1h":                            kept,
	ttl + "24":                             kept,
	ttl + "1y":                             kept,
	ttl + "999999w":                        kept,
	ttl + "soon;" + expires + "2027-02-01": kept,

	expires:                          kept,
	expires + "01/02/2027":           kept,
	expires + "2027-02-01T12:00:00":  kept,
	expires + "0001-01-01T00:00:00Z": kept,
	expires + "1970-01-01":           kept,
	renewed + "now":                  kept,

	"janitor/ttl=2h":                   "2027-01-01 02:00",
	"janitor/ttl=FOREVER":              never,
	"janitor/ttl=0s":                   never,
	"janitor/expires=2027-02-01T12:30": "2027-02-01 12:30",

	"janitor/ttl=forever;janitor/expires=2027-02-01":                 "2027-02-01 00:00",
	"janitor/ttl=1w;janitor/expires=2027-02-01;janitor/notified=yes": "2027-01-08 00:00",

	"janitor/ttl=1h30m":                         kept,
	"janitor/ttl=1.5h":                          kept,
	"janitor/ttl=99999999999w":                  kept,
	"janitor/expires=2027-02-01T12:00:00+01:00": kept,
	"janitor/other=1":                           kept,

	"janitor/ttl=1h;" + ttl + "2h": "2027-01-01 02:00",
}

func TestWhenAnObjectsTimeIsUp(t *testing.T) {
	rule := compile(`{"ttl": "1d", "selector": {"matchLabels": {"a": "b"}}}`)
	for annotations, want := range lifetimes {
		object := &pb.Object{Created: timestamppb.New(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)), Annotations: map[string]string{}}
		for pair := range strings.SplitSeq(annotations, ";") {
			key, value, _ := strings.Cut(pair, "=")
			object.Annotations[key] = value
		}
		life := expiry.LifetimeOf(rule, object, compat.Tools)
		got := life.End.UTC().Format("2006-01-02 15:04")
		if life.Kept != nil {
			got = kept
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", annotations, got, want)
		}
		onlyForJanitor := strings.HasPrefix(annotations, "janitor") && !strings.Contains(annotations, "sexton")
		if plain := expiry.LifetimeOf(rule, object, nil); onlyForJanitor && plain.Kept == nil {
			t.Errorf("%q without --compat: %+v", annotations, plain)
		}
	}
	if problem := compile(`{"ttl": "1d"}`).Problem; !strings.Contains(problem, "selector") {
		t.Errorf("a ttl for everything: %q", problem)
	}
}

func newWorld(t *testing.T, spec string) (w *jobtest.Cluster, add func(name, ttl string) *pb.Object) {
	w = jobtest.New(t)
	w.Rule(expiry.RuleKind, "rule", "{kinds: [{apiVersion: v1, kind: ConfigMap}], "+spec+"}")
	return w, func(name, ttl string) *pb.Object {
		object := w.Object("v1", "ConfigMap", "a", name)
		object.Created = timestamppb.New(w.Now)
		object.Annotations = map[string]string{annotation.TTL: ttl}
		w.Put(object)
		return object
	}
}

func TestOneWarningComesAheadAndTheDeleteOnTimeAcrossAFailover(t *testing.T) {
	w, add := newWorld(t, "")
	add("due", "3h")
	renewed := add("renewed", "3h")
	tracked := add("tracked", "3h")
	tracked.Gitops = "Flux"
	w.Put(tracked)
	w.Pass(2*time.Hour - time.Second)
	w.ExpectLedger("delete tracked skipped GitOpsManaged")
	w.Failover()
	w.Pass(time.Hour)
	w.ExpectLedger("delete tracked skipped GitOpsManaged", "delete due waiting Expiring", "delete renewed waiting Expiring")
	w.Expect()
	renewed.Annotations[annotation.RenewedAt] = w.Now.Format(time.RFC3339)
	w.Put(renewed)
	w.Pass(time.Second)
	w.Expect("delete due")
}

func TestTheBrakeHoldsWhatIsDueTogetherAndNotASteadyFlow(t *testing.T) {
	w, add := newWorld(t, "brake: {deletes: 10, per: 10m}")
	objects := map[string]*pb.Object{}
	for i := range 50 {
		objects[fmt.Sprint("steady", i)] = add(fmt.Sprint("steady", i), fmt.Sprint(80*(i+1), "s"))
	}
	for i := range 11 {
		add(fmt.Sprint("burst", i), fmt.Sprint(7200+3*i, "s"))
	}
	for range 50 {
		w.Pass(80 * time.Second)
		commands := w.Commands()
		if len(commands) != 1 {
			t.Fatalf("at %s there are %d commands", w.Now, len(commands))
		}
		w.Remove(objects[commands[0].GetTarget().GetName()])
		w.Finish(commands...)
	}
	w.Pass(2 * time.Hour)
	w.Expect()
	if w.RuleOnAll(pb.Ruling_KIND_APPROVED) != 11 {
		t.Error("the burst was not held whole")
	}
}

func TestADryRunWarnsNobody(t *testing.T) {
	w, add := newWorld(t, "mode: DryRun")
	add("due", "3h")
	w.Pass(4 * time.Hour)
	w.ExpectLedger("delete due dryRun DryRun")
}
