package refresh_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const settings, password = "ConfigMap shop/settings", "Secret shop/password"

// pairs reads "key=value key=value", in which R stands for Reloader's domain.
func pairs(text string) map[string]string {
	all := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		all[strings.Replace(key, "R/", "reloader.stakater.com/", 1)] = strings.ReplaceAll(value, "_", " ")
	}
	return all
}

// reader is an app whose pods read settings and password.
func reader(annotations string, more ...func(*pb.Workload)) *app {
	return &app{annotations: pairs(annotations), edit: func(spec *pb.Workload) {
		spec.Sources = []string{settings, password}
		for _, edit := range more {
			edit(spec)
		}
	}}
}

// source publishes a ConfigMap or a Secret as the watcher does when it first sees one.
func (w *world) source(source, hash, annotations string) *pb.Object {
	kind, _, name := kinds.SplitSource(source)
	fact := w.newObject("v1", kind, name)
	fact.Contents = &pb.Contents{Hash: hash}
	fact.Annotations = pairs(annotations)
	w.publish(fact)
	w.pass(time.Minute)
	return fact
}

func (w *world) edit(source *pb.Object, hash string) {
	source.Contents = &pb.Contents{Hash: hash, Changed: timestamppb.New(w.clock()), Dated: timestamppb.New(w.clock())}
	w.publish(source)
}

func TestWhatOptsInForChangesAndWithWhichStrategy(t *testing.T) {
	const config = `{"triggers": ["config"], `
	for i, c := range []struct {
		app                      *app
		namespace, rule, actions string
	}{
		{reader(""), "", "", ""},
		{reader("sexton.dev/reload=true"), "", "", "rollout"},
		{reader("sexton.dev/reload=Evict"), "", "", "evict evict"},
		{reader("sexton.dev/reload=pin", pinned), "", "", "rollout"},
		{reader("sexton.dev/reload=true", onDelete), "", "", "evict evict"},
		{reader("sexton.dev/reload=True sexton.dev/refresh=delete"), "", "", "delete delete"},
		{reader("sexton.dev/reload=true sexton.dev/refresh=never"), "", "", "rollout"},
		{reader("sexton.dev/reload=tru"), "", "", ""},
		{reader("sexton.dev/reload=true sexton.dev/protect=true"), "", "", ""},
		{reader("sexton.dev/refresh=auto"), "", "", ""},
		{reader(""), "sexton.dev/reload=true", "", "rollout"},
		{reader("sexton.dev/reload=false"), "sexton.dev/reload=true", "", ""},
		{reader("sexton.dev/refresh=never"), "sexton.dev/reload=true", "", ""},
		{reader(""), "", `{}`, ""},
		{reader(""), "", config + `"strategy": "Evict"}`, "evict evict"},
		{reader(""), "", config + `"images": ["other.test/*"]}`, ""},
		{reader(""), "sexton.dev/refresh=never", config + `"mode": "Enforce"}`, ""},
		{reader("sexton.dev/reload=true"), "", config + `"strategy": "Evict"}`, "evict evict"},
		{reader("sexton.dev/reload=true"), "", config + `"mode": "DryRun"}`, ""},
		{reader("sexton.dev/reload=true"), "", `{"suspend": true}`, ""},
		{reader("sexton.dev/reload=true", func(spec *pb.Workload) {
			spec.Containers[0] = &pb.Container{Name: "app", Image: "registry.test/web@" + digest(1), Digest: digest(1)}
		}), "", config + `"mode": "DryRun", "images": ["registry.test/*"]}`, ""},
		{reader("sexton.dev/reload=true"), "", `{"strategy": "Delete"}`, "rollout"},
		{&app{custom: true, annotations: pairs("sexton.dev/reload=true"), edit: reader("").edit}, "", "", "evict evict"},
	} {
		w := newWorld(t, c.app)
		w.namespace.Annotations = pairs(c.namespace)
		w.publish(w.namespace)
		if c.rule != "" {
			w.setRule(c.rule)
		}
		source := w.source(settings, "1", "")
		w.edit(source, "2")
		w.pass(time.Hour)
		if w.actions() != c.actions || w.count(ledger.Refreshed) != min(1, len(c.actions)) {
			t.Errorf("%d: %v: got %q and %q", i, c.app.annotations, w.actions(), w.standing(c.app))
		}
	}
}

func TestOnlyAChangeOfContentsAfterTheOptInReloads(t *testing.T) {
	for name, c := range map[string]struct {
		happen  func(*world, *app, *pb.Object)
		actions string
	}{
		"a metadata edit": {func(w *world, _ *app, source *pb.Object) {
			source.Labels = pairs("a=b")
			w.publish(source)
		}, ""},
		"another key": {func(w *world, _ *app, source *pb.Object) {
			source.Contents = &pb.Contents{Hash: "2", KeyId: "other"}
			w.publish(source)
		}, ""},
		"a source that was missing": {func(w *world, _ *app, _ *pb.Object) { w.source(password, "1", "") }, ""},
		"another source":            {func(w *world, _ *app, _ *pb.Object) { w.edit(w.source("Secret shop/settings", "1", ""), "2") }, ""},
		"made anew, the same":       {remake("1"), ""},
		"made anew, different":      {remake("2"), "rollout"},
		"there and back unseen": {func(w *world, _ *app, source *pb.Object) {
			w.edit(source, "2")
			w.edit(source, "1")
		}, "rollout"},
		"an edit just before the opt-in":                    {optInAround(-time.Millisecond), ""},
		"an edit just after it, both unseen by the planner": {optInAround(time.Millisecond), "rollout"},
	} {
		a := reader("sexton.dev/reload=true")
		w := newWorld(t, a)
		c.happen(w, a, w.source(settings, "1", ""))
		w.pass(time.Hour)
		if w.actions() != c.actions {
			t.Errorf("%s: got %q", name, w.actions())
		}
	}
}

func remake(hash string) func(*world, *app, *pb.Object) {
	return func(w *world, _ *app, source *pb.Object) {
		w.tell("ConfigMap", &pb.Removed{Cluster: clusterName, Record: &pb.Removed_Object{Object: source.GetRef()}})
		w.pass(time.Minute)
		w.source(settings, hash, "")
	}
}

func optInAround(edit time.Duration) func(*world, *app, *pb.Object) {
	return func(w *world, a *app, source *pb.Object) {
		a.fact.Annotations[annotation.Reload] = ""
		w.publishApp(a)
		w.pass(time.Minute)
		a.fact.Annotations[annotation.Reload] = "true"
		a.fact.OptInChanged = timestamppb.New(w.now.Add(-edit))
		w.publishApp(a)
		w.edit(source, "2")
	}
}

func TestRelatedEditsGiveOneRollout(t *testing.T) {
	a := reader("sexton.dev/reload=true")
	w := newWorld(t, a)
	first, second := w.source(settings, "1", ""), w.source(password, "1", "")
	w.edit(first, "2")
	w.pass(1500 * time.Millisecond)
	w.edit(second, "2")
	w.pass(1500 * time.Millisecond)
	w.expect(a, "", "waiting Debounce")
	w.pass(time.Hour)
	w.expect(a, "rollout", "done Refreshed")
	if len(w.ledger) != 1 || !strings.Contains(w.ledger[0].GetMessage(), settings+" and "+password) {
		t.Errorf("the ledger has %v", w.ledger)
	}
}

func TestAFlappingSecretGivesOneRolloutPerCooldownAndEndsOnTheLastValue(t *testing.T) {
	a := reader("sexton.dev/reload=true")
	w := newWorld(t, a)
	secret := w.source(password, "0", "")
	for i := range 3000 { // That is five minutes.
		w.edit(secret, fmt.Sprint((i+1)%2))
		w.pass(100 * time.Millisecond)
	}
	w.pass(time.Hour)
	if len(w.effects) != 10 || len(w.ledger) > 2*len(w.effects) || w.count(ledger.Flapping) != 1 {
		t.Errorf("there were %d rollouts and %d entries", len(w.effects), len(w.ledger))
	}
	if last := secret.GetContents().GetChanged().AsTime(); a.pods[0].GetCreated().AsTime().Before(last) {
		t.Errorf("a pod is from before the last change, at %s", last)
	}
}

func TestThreeThousandChangesRollTenAtATime(t *testing.T) {
	apps := make([]*app, 3000)
	for i := range apps {
		apps[i] = &app{replicas: 1, edit: func(spec *pb.Workload) { spec.Sources = []string{fmt.Sprint("Secret shop/copy", i)} }}
	}
	w := newWorld(t, apps...)
	w.setRule(`{"triggers": ["config"], "maxConcurrent": 10}`)
	w.now = w.now.Add(time.Minute)
	for i := range apps {
		w.edit(w.newObject("v1", kinds.Secret, fmt.Sprint("copy", i)), "2")
	}
	w.settle()
	w.now = w.now.Add(time.Minute)
	for w.count(ledger.Refreshed) < len(apps) {
		w.deliverAll()
		w.plan()
		if len(w.queue) == 0 || len(w.queue) > 10 {
			break
		}
		commands := w.queue
		for _, command := range commands {
			w.work(command, false)
		}
		w.queue = nil
		for _, a := range apps {
			for w.control(a) {
			}
		}
	}
	if len(w.effects) != len(apps) || w.count(ledger.Refreshed) != len(apps) {
		t.Errorf("%d were rolled, and then %d at once", len(w.effects), len(w.queue))
	}
}

func TestAChangeThatStallsHoldsTheRestUntilTheNext(t *testing.T) {
	first, second := reader(""), reader("")
	w := newWorld(t, first, second)
	w.setRule(`{"triggers": ["config"], "maxConcurrent": 1}`)
	source := w.source(settings, "1", "")
	w.registry = digest(brokenBuild)
	w.edit(source, "2")
	w.pass(time.Hour)
	w.expect(first, "rollout", "failed Stalled")
	w.expect(second, "rollout", "held PushStalled")
	w.registry = digest(1)
	w.edit(source, "3")
	w.pass(time.Hour)
	if w.standing(first) != "done Refreshed" || w.standing(second) != "done Refreshed" {
		t.Errorf("after the fix: %q, %q", w.standing(first), w.standing(second))
	}
}

func TestAnEditThatNoWatcherSawSparesAPodFromTheNextSecond(t *testing.T) {
	for created, wantStale := range map[time.Duration]bool{0: true, time.Second: false} {
		a := reader("sexton.dev/reload=true")
		w := newWorld(t, a)
		source := w.source(settings, "1", "")
		// The watcher goes by the API server's whole seconds, and dates the edit by the end of its second.
		second := w.now.Truncate(time.Second).Add(time.Second)
		w.now = second.Add(20 * time.Second)
		for _, pod := range a.pods {
			pod.Created = timestamppb.New(second.Add(created))
			pod.OptInChanged = pod.GetCreated()
			w.publish(pod)
		}
		source.Contents = &pb.Contents{Hash: "2", Changed: timestamppb.New(w.now), Dated: timestamppb.New(second.Add(time.Second))}
		w.publish(source)
		w.deliverAll()
		w.plan()
		if isStale := w.standing(a) != "skipped NewerThanChange"; isStale != wantStale {
			t.Errorf("a pod from %s after the edit's second began: got %q", created, w.standing(a))
		}
	}
}

func TestAReleaseWithinASecondOfTheFormerPodNeedsNoReloadWhateverThePodsAreCalled(t *testing.T) {
	for _, names := range [][2]string{{"web-a", "web-b"}, {"web-b", "web-a"}} {
		a := reader("sexton.dev/reload=true")
		w := newWorld(t, a)
		source := w.source(settings, "1", "")
		startPod := func(name, revision string) {
			pod := w.newObject("v1", kinds.Pod, name)
			pod.Controller = a.pods[0].GetController()
			pod.Detail = a.pods[0].GetDetail()
			pod.Labels = pairs("pod-template-hash=" + revision)
			w.publish(pod)
		}
		w.now = w.now.Truncate(time.Second).Add(time.Second)
		startPod(names[0], "former")
		w.now = w.now.Add(100 * time.Millisecond)
		w.edit(source, "2")
		w.now = w.now.Add(100 * time.Millisecond)
		startPod(names[1], "release")
		w.deliverAll()
		w.plan()
		if w.standing(a) != "skipped NewerThanChange" {
			t.Errorf("%s and then %s: got %q", names[0], names[1], w.standing(a))
		}
	}
}
