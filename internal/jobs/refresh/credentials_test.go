package refresh_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var shopRecord = pushes.Record{Image: image, Cluster: clusterName, Namespace: "shop"}

func naming(secrets *pb.PullSecrets) func(*pb.Workload) {
	return func(spec *pb.Workload) { spec.PullSecrets = secrets }
}

// withPullSecrets has the watcher run with --pull-secrets.
func (w *world) withPullSecrets() *world {
	state := proto.CloneOf(w.cluster().State)
	state.UsesPullSecrets = true
	w.tell("cluster", state)
	w.settle()
	return w
}

func (w *world) account(name string, secrets ...string) {
	fact := w.newObject("v1", kinds.ServiceAccount, name)
	fact.Fields = map[string]*pb.Field{fieldpath.NewPullSecrets().Key: {Items: secrets}}
	w.tell("cluster", fact)
	w.settle()
}

// pollAs does what the planner does for a poll with a namespace's pull secrets, and for the questions that follow from it.
func (w *world) pollAs(record pushes.Record) {
	for range 2 {
		before := w.agenda.View.TagAs(record)
		found := &pb.LookUp{After: pushes.Newest(before), Time: timestamppb.New(w.clock()), Digest: w.registry}
		tag := pushes.Resolve(before, image, found, []string{clusterName}, true)
		record.Claim(before, tag)
		own := &repository{name: record.Name(), tag: before}
		tag = pushes.WithComparisons(tag, w.compareAll(own, w.watchesOf(own)))
		tag.Image = record.Name()
		w.tell("gateway", tag)
		w.pass(time.Minute)
	}
}

// whyLookUps returns what `why` says of an app's look-ups.
func (w *world) whyLookUps(a *app) (said string) {
	for _, entry := range refresh.Outlook(w.cluster(), a.fact.GetRef().GetUid()) {
		if entry.GetAction() == ledger.LookUp {
			said += entry.GetResult() + " " + entry.GetReason() + ": " + entry.GetMessage()
		}
	}
	return said
}

func TestAFailingPollIsReportedOncePerSeriesAndEndsWithItsCause(t *testing.T) {
	a := &app{}
	w := newWorld(t, a).withLookUps()
	w.setRule(`{"poll": "1m"}`)
	w.pass(time.Minute)
	for series := 1; series <= 2; series++ {
		w.registryDown = true
		for range 5 {
			w.poll()
		}
		said, note := w.whyLookUps(a), policy.Reports(w.cluster())[0].GetNote()
		namesCause := strings.HasSuffix(said, "it is down") && strings.HasSuffix(note, "it is down")
		if !strings.HasPrefix(said, "failed PollFailed") || !namesCause {
			t.Errorf("why says %q, and the rule %q", said, note)
		}
		w.registryDown = false
		w.poll()
		w.poll()
		if left := w.whyLookUps(a) + policy.Reports(w.cluster())[0].GetNote(); left != "" || len(w.cluster().FailingLookUps()) > 0 {
			t.Errorf("this is left: %q", left)
		}
		if w.count(ledger.PollFailed) != series || w.count(ledger.LookUpRecovered) != series {
			t.Errorf("after series %d the ledger has %v", series, w.ledger)
		}
	}
}

func TestAFailedLookUpForAPushIsReportedAndTriedAgainUntilItWorks(t *testing.T) {
	a := &app{annotation: "pin"}
	w := newWorld(t, a).withLookUps()
	w.registryDown = true
	w.push(2, nil)
	w.pass(time.Minute)
	w.push(3, nil)
	w.pass(24 * time.Hour)
	if said := w.whyLookUps(a); !strings.HasPrefix(said, "skipped LookUpFailed") || w.count(ledger.LookUpFailed) != 1 {
		t.Errorf("why says %q, and the ledger has %v", said, w.ledger)
	}
	w.registryDown = false
	w.poll()
	w.expect(a, "pin pin", "done Refreshed")
	if w.whyLookUps(a) != "" || w.count(ledger.LookUpRecovered) != 1 || w.agenda.View.IsWatched(image) {
		t.Errorf("the failure has not ended: %v", w.caseOf(a))
	}
}

func TestWhichPullSecretsAWorkloadIsPolledWith(t *testing.T) {
	const keel = "keel.sh/policy=force keel.sh/matchTag=true keel.sh/imagePullSecret=of-keel"
	for _, c := range []struct {
		named       *pb.PullSecrets
		annotations string
		off         bool
		want        string
	}{
		{want: "of-default"},
		{named: &pb.PullSecrets{Names: []string{"own", "of-default"}}, want: "own of-default"},
		{named: &pb.PullSecrets{Names: []string{"own"}, ServiceAccount: "deployer"}, want: "own of-deployer"},
		{named: &pb.PullSecrets{ServiceAccount: "bare"}},
		{named: &pb.PullSecrets{ServiceAccount: "bare"}, annotations: keel, want: "of-keel"},
		{named: &pb.PullSecrets{Names: []string{"own"}}, annotations: keel, off: true},
	} {
		a := &app{annotation: "auto", edit: naming(c.named), sidecar: true}
		if c.annotations != "" {
			a.annotation, a.annotations = "", pairs(c.annotations)
		}
		w := newWorld(t, a).withLookUps()
		if !c.off {
			w.withPullSecrets()
		}
		w.pollEvery(a, "1m")
		w.account("default", "of-default")
		w.account("deployer", "of-deployer")
		watch := w.caseOf(a).GetWatches()[1]
		if got := strings.Join(watch.GetPullSecrets(), " "); got != c.want || (watch.GetImage() == image) != (c.want == "") {
			t.Errorf("%+v: got %v", c, watch)
		}
		if c.off && w.count(ledger.Unsupported) != 1 {
			t.Errorf("Keel's annotation is not reported once as ignored: %v", w.ledger)
		}
	}
}

func TestWhatPullSecretsFindReachesOnlyTheWorkloadsThatGoByThem(t *testing.T) {
	with, without := &app{annotation: "auto", edit: naming(&pb.PullSecrets{Names: []string{"pull"}})}, &app{annotation: "auto"}
	w := newWorld(t, with, without).withLookUps().withPullSecrets()
	w.registryDown = true // This is for Sexton's own login.
	w.pollEvery(with, "1m")
	w.pollEvery(without, "1m")
	w.registry = digest(2)
	w.poll()
	w.pollAs(pushes.Record{Image: image, Cluster: clusterName, Namespace: "other"})
	w.expect(with, "", " ")
	w.pollAs(shopRecord)
	w.expect(with, "rollout", "done Refreshed")
	if w.whyLookUps(with) != "" || w.whyLookUps(without) == "" || !runs(without.pods[0], 1) {
		t.Errorf("the one has %v, and the other %v", w.caseOf(with), w.caseOf(without))
	}
	polled := pushes.Current(w.agenda.View.TagAs(shopRecord), clusterName)
	if got := w.progress(polled); !slices.Equal(got, []string{"ready Refreshed"}) {
		t.Errorf("the poll's progress is %q", got)
	}

	// An announcement of the same build is news to the one, and a repeat to the other.
	announced := w.push(2, nil)
	w.pass(time.Minute)
	w.expect(without, "rollout rollout", "done Refreshed")
	if got := w.progress(announced); !slices.Equal(got, []string{"ready Refreshed", "ready Refreshed"}) {
		t.Errorf("the announcement's progress is %q", got)
	}
}

func TestARollbackIsNotFoughtWhenTheWorkloadLosesItsPullSecrets(t *testing.T) {
	a := &app{annotation: "auto", pullPolicy: cached, edit: naming(&pb.PullSecrets{Names: []string{"pull"}})}
	w := newWorld(t, a).withLookUps().withPullSecrets()
	w.setRule(`{"poll": "1m"}`)
	w.pass(time.Minute)
	w.registry = digest(2)
	w.pollAs(shopRecord)
	w.pollAs(shopRecord) // This compares what the pods run with what the poll found.
	a.fact.GetWorkload().GetContainers()[0].RolledBack = true
	w.apply(a)
	w.pass(time.Minute)
	w.expect(a, "pin", "failed Reverted")
	a.fact.GetWorkload().PullSecrets = nil
	w.publishApp(a)
	w.pass(time.Minute)
	w.poll()
	w.pass(time.Minute)
	w.expect(a, "pin", "failed Reverted")
}

func TestAFailingPollIsRepeatedBeforeItsIntervalIsOver(t *testing.T) {
	a := &app{}
	w := newWorld(t, a).withLookUps()
	w.setRule(`{"poll": "24h"}`)
	w.pass(time.Minute)
	for down, want := range map[bool]time.Duration{true: 2 * time.Minute, false: 24 * time.Hour} {
		w.registryDown = down
		w.poll()
		every := func(a, b *pb.TagWatch) int { return int(a.GetEvery().GetSeconds() - b.GetEvery().GetSeconds()) }
		if got := slices.MinFunc(w.caseOf(a).GetWatches(), every).GetEvery().AsDuration(); got != want {
			t.Errorf("with the registry down %t, it is polled every %s", down, got)
		}
	}
}

func TestARejectedBuildStaysRejectedWhenTheWorkloadLosesItsPullSecrets(t *testing.T) {
	a := &app{edit: naming(&pb.PullSecrets{Names: []string{"pull"}})}
	w := newWorld(t, a).withLookUps().withPullSecrets()
	w.setRule(`{"poll": "1m", "mode": "Approve"}`)
	w.pass(time.Minute)
	w.registry = digest(2)
	w.pollAs(shopRecord)
	o := newOperator(w)
	o.answer(answers.Request{IDs: o.ids()})
	w.pass(time.Minute)
	if held := policy.RefusedImages(w.cluster(), view.KeyOf(w.caseOf(a).GetKey())); len(held) != 1 {
		t.Errorf("other jobs know of these refused images: %v", held)
	}
	a.fact.GetWorkload().PullSecrets = nil
	w.publishApp(a)
	w.pass(time.Minute)
	w.poll()
	w.expect(a, "", "skipped RejectedByOperator")
}
