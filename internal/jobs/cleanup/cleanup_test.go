package cleanup_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/cleanup"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/usage"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
)

const (
	isDone = `when: "object.status.done"`
	done   = "status: {done: true}"
)

func TestARuleThatTheCRDWouldRefuseCausesNothing(t *testing.T) {
	for spec, want := range map[string]string{
		ruleSpec("Job", "for: 1h"):                                                     "one of when, unused and idle",
		ruleSpec("Job", "when: 'true'"):                                                "for are required",
		ruleSpec("Job", "unused: true, for: 1h"):                                       "not known what uses a Job",
		ruleSpec("Job", "idle: true, for: 1h"):                                         "it is for Namespaces",
		ruleSpec(configMap, "unused: true, for: 1h, search: [example.com/v1]"):         "without a version",
		ruleSpec("Job", "when: 'true', for: 1h, keep: {newest: 1, byLabel: 'a b'}"):    "spec.keep.byLabel",
		ruleSpec("Job", "when: 'true', for: 1h, since: '1'"):                           "spec.since: it must give a time",
		"{mode: Enforce, namespaces: [a], kinds: [], when: 'true', for: 1h}":           "spec.kinds",
		strings.Replace(ruleSpec(secret, "unused: true, for: 1h"), "true", "false", 1): "spec.irreversible",
	} {
		w := newWorld(t, "Job", "when: 'false', for: 0s")
		w.Edit(w.rule, spec)
		w.put("Job", "j", "")
		w.Expect()
		if problem := w.compiled().Problem; !strings.Contains(problem, want) {
			t.Errorf("%s: got %q, want %q", spec, problem, want)
		}
	}
}

func TestOnlyWhatTheConditionHoldsOfGoes(t *testing.T) {
	w := newWorld(t, "Job", isDone+", for: 1m")
	goes := w.put("Job", "goes", done)
	running := w.put("Job", "running", "status: {done: false}")
	w.put("Job", "fails", "")
	w.put("Job", "tracked", done+", metadata: {annotations: {argocd.argoproj.io/tracking-id: a}}")
	w.put("Job", "forever", done+", metadata: {annotations: {sexton.dev/ttl: forever}}")
	w.ExpectLedger("delete goes waiting Grace", "delete fails skipped ExpressionFailed", "delete tracked skipped GitOpsManaged",
		"delete forever skipped Protected")
	if why := w.why(goes); !strings.Contains(why, "until 2026-01-01T00:01:00Z") || !strings.Contains(why, "since 2026-01-01T00:00:00Z") {
		t.Error(why)
	}
	if why := w.why(running); !strings.Contains(why, "ConditionFalse `object.status.done` is false") {
		t.Error(why)
	}
	w.Pass(time.Minute)
	w.Expect("delete goes")
}

func TestACommentSaysInWordsWhatTheConditionIs(t *testing.T) {
	w := newWorld(t, "Job", `when: "// it is done.\r\nobject.status.done", for: 1h`)
	why := w.why(w.put("Job", "goes", done)) + w.why(w.put("Job", "stays", "status: {done: false}"))
	if !strings.Contains(why, "since it is done, but") || !strings.Contains(why, `"it is done" is false`) {
		t.Error(why)
	}
}

func TestWithSinceTheObjectSaysWhenItGoes(t *testing.T) {
	w := newWorld(t, "Job", isDone+", since: object.status.at, for: 1h")
	at := func(ago time.Duration) string {
		return "status: {done: true, at: '" + w.Now.Add(-ago).Format(time.RFC3339) + "'}"
	}
	w.put("Job", "old", at(2*time.Hour))
	recent := w.put("Job", "recent", at(10*time.Minute))
	w.put("Job", "renewed", at(10*time.Minute))
	w.Expect("delete old")
	if why := w.why(recent); !strings.Contains(why, "at 2026-01-01T00:50:00Z") || w.Cases() != 1 {
		t.Errorf("with %d cases: %s", w.Cases(), why)
	}
	command := w.Commands()[0]
	w.store("Job", "old", at(90*time.Minute))
	if w.isBorneOut(command) {
		t.Error("the deleter goes by a time that has changed")
	}

	w.Pass(30 * time.Minute)
	w.put("Job", "renewed", at(0))
	w.Pass(20 * time.Minute)
	w.Expect("delete old", "delete recent")
}

func TestADateThatIsFarOffComesOnTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hours := func(label string) time.Duration {
			return time.Duration(rapid.IntRange(0, 100*60).Draw(t, label)) * time.Minute
		}
		w := newWorld(t, "Job", isDone+", since: object.status.at, for: 1m")
		w.Pass(hours("before"))
		first, second := hours("first"), hours("second")
		w.put("Job", "j", "status: {done: true, at: '"+w.Now.Add(first+second).Format(time.RFC3339)+"'}")
		w.Pass(first)
		if rapid.Bool().Draw(t, "failover") {
			w.Failover()
		}
		w.Pass(second + 59*time.Second)
		w.Expect()
		w.Pass(time.Second)
		w.Expect("delete j")
	})
}

func TestATrickleWithALongForPassesTheBrakeAndABurstDoesNot(t *testing.T) {
	w := newWorld(t, "Job", isDone+", for: 1h, brake: {deletes: 3, per: 10m}")
	for i := range 20 {
		w.put("Job", fmt.Sprint("steady-", i), done)
		w.Pass(6 * time.Minute)
		for _, command := range w.Commands() {
			w.Finish(command)
			w.remove("Job", command.GetTarget().GetName())
		}
	}
	if i := slices.IndexFunc(w.Ledger, func(line string) bool { return strings.Contains(line, "held") }); i >= 0 || len(w.objects) != 9 {
		t.Fatalf("%d are left, and the ledger has %q", len(w.objects), w.Ledger)
	}

	w = newWorld(t, "Job", isDone+", for: 1h, brake: {deletes: 3, per: 10m}")
	for _, name := range []string{"a", "b", "c", "d"} {
		w.put("Job", name, done)
		w.Pass(10 * time.Second)
	}
	w.Pass(2 * time.Hour)
	w.Expect()
	w.Edit(w.rule, ruleSpec("Job", isDone+", for: 1w, brake: {deletes: 3, per: 10m}"))
	w.ExpectShown("a BrakeEngaged", "b BrakeEngaged", "c BrakeEngaged", "d BrakeEngaged")
}

func TestOperatorsAreAskedOnlyNearTheEndOfForAndCanRejectBefore(t *testing.T) {
	w := newWorld(t, "Job", isDone+", for: 1h")
	w.Edit(w.rule, strings.Replace(ruleSpec("Job", isDone+", for: 1h"), "Enforce", "Approve", 1))
	w.put("Job", "rejected", done)
	w.ExpectShown("rejected Grace")
	w.Decide(answers.Request{IDs: []string{w.Questions()[0].Shown.GetId()}})
	w.put("Job", "asked", done)
	w.Pass(time.Hour)
	w.ExpectShown("asked AwaitingApproval", "rejected RejectedByOperator")
}

func TestANamespaceIsIdleUntilAWorkloadChanges(t *testing.T) {
	const (
		inPreview = "metadata: {namespace: preview, generation: 1}"
		edited    = "metadata: {namespace: preview, generation: 2}"
		madeBy    = "metadata: {namespace: preview, ownerReferences: [{apiVersion: %s, kind: %s, name: a, uid: a, controller: true}]}"
	)
	for name, test := range map[string]struct {
		change func(*world)
		counts bool
	}{
		"a new spec":      {counts: true, change: func(w *world) { w.put("Deployment", "web", edited) }},
		"a new workload":  {counts: true, change: func(w *world) { w.put("Job", "migrate", inPreview) }},
		"a bare pod":      {counts: true, change: func(w *world) { w.put("Pod", "debug", inPreview) }},
		"an operator's":   {counts: true, change: func(w *world) { w.put("StatefulSet", "db", fmt.Sprintf(madeBy, "a/v1", "Database")) }},
		"a pipeline's":    {counts: true, change: func(w *world) { w.put("Pod", "step", fmt.Sprintf(madeBy, "a/v1", "Workflow")) }},
		"a delete":        {counts: true, change: func(w *world) { w.remove("Deployment", "web") }},
		"one gone unseen": {counts: true, change: func(w *world) { w.flicker(usage.WorkloadsKey("preview")) }},
		"a new status":    {change: func(w *world) { w.put("Deployment", "web", inPreview+", status: {replicas: 2}") }},
		"a replaced pod":  {change: func(w *world) { w.put("Pod", "web-1", fmt.Sprintf(madeBy, "apps/v1", "ReplicaSet")) }},
		"a CronJob's Job": {change: func(w *world) { w.put("Job", "nightly-1", fmt.Sprintf(madeBy, "batch/v1", "CronJob")) }},
		"one in another":  {change: func(w *world) { w.put("Job", "migrate", "") }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "Namespace", "idle: true, selector: {matchLabels: {preview: 'yes'}}, for: 1h")
			w.put("Namespace", "preview", "metadata: {labels: {preview: 'yes'}}")
			w.put("Deployment", "web", inPreview)
			w.Pass(50 * time.Minute)
			test.change(w)
			w.Pass(10 * time.Minute)
			if test.counts {
				w.Pass(49 * time.Minute)
				w.Expect()
				w.Pass(time.Minute)
			}
			w.Expect("delete preview")
			command := w.Commands()[0]
			wasBorneOut := w.isBorneOut(command)
			w.store("CronJob", "late", inPreview)
			if !wasBorneOut || w.isBorneOut(command) {
				t.Errorf("the deleter agrees before a late change: %t", wasBorneOut)
			}
		})
	}
}

func TestWhatLosesItsPlaceAmongTheNewestGoesAtOnce(t *testing.T) {
	w := newWorld(t, "Job", isDone+", for: 1h, keep: {newest: 1}")
	first := w.put("Job", "first", done)
	w.Pass(2 * time.Hour)
	w.Expect()
	if why := w.why(first); !strings.Contains(why, "skipped AmongNewest") {
		t.Error(why)
	}
	w.put("Job", "second", done)
	w.Expect("delete first")
}

func TestAnObjectWhosePodIsYetToComeCostsNoOtherItsPlace(t *testing.T) {
	w := newWorld(t, configMap, "unused: true, for: 1h, keep: {newest: 1}")
	w.put(configMap, "old", "")
	w.Pass(2 * time.Hour)
	w.put(configMap, "x", "")
	w.Pass(time.Second)
	w.Expect()
	w.put("Pod", "user", reading)
	w.Pass(2 * time.Hour)
	w.Expect()
	w.remove("Pod", "user")
	w.Pass(time.Hour)
	w.Expect("delete old")
}

// member is what the property below knows of one object.
type member struct {
	name, group     string
	done, protected bool
}

// notAmongNewest returns the deletes of all that would go, but for the last two of each group.
func notAmongNewest(oldestFirst []member) (deletes []string) {
	places := map[string]int{}
	for _, m := range slices.Backward(oldestFirst) {
		if m.done && !m.protected {
			places[m.group]++
			if places[m.group] > 2 {
				deletes = append(deletes, "delete "+m.name)
			}
		}
	}
	return deletes
}

func TestJustTheNewestOfEachGroupAreSparedWhateverChanges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		since := rapid.SampledFrom([]string{"", "since: object.metadata.creationTimestamp, "}).Draw(t, "since")
		w := newWorld(t, "Job", isDone+", "+since+"for: 0s, keep: {newest: 2, byLabel: app}")
		var members []member
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			next := member{
				name:      fmt.Sprint("job-", rapid.IntRange(0, 9).Draw(t, "name")),
				group:     rapid.SampledFrom([]string{"a", "a", "a", ""}).Draw(t, "group"),
				done:      rapid.IntRange(0, 5).Draw(t, "done") > 0,
				protected: rapid.IntRange(0, 5).Draw(t, "protected") == 5,
			}
			i := slices.IndexFunc(members, func(m member) bool { return m.name == next.name })
			if i >= 0 && rapid.Bool().Draw(t, "remove") {
				members = slices.Delete(members, i, i+1)
				w.remove("Job", next.name)
			} else {
				if i < 0 {
					i, members = len(members), append(members, next)
				}
				members[i] = next
				const job = "metadata: {labels: {app: %q}, annotations: {sexton.dev/protect: '%t'}}, status: {done: %t}"
				w.put("Job", next.name, fmt.Sprintf(job, next.group, next.protected, next.done))
			}
			if rapid.Bool().Draw(t, "decide") {
				w.expectDeletes(notAmongNewest(members))
			}
		}
		w.expectDeletes(notAmongNewest(members))
	})
}

// expectDeletes demands just these commands about the objects that exist, and that the deleter agrees.
func (w *world) expectDeletes(want []string) {
	w.t.Helper()
	w.Pass(10 * time.Minute) // A command that is wanted again after it was withdrawn may wait.
	var got []string
	for _, command := range w.Commands() {
		if w.View().Object(command.GetTarget().GetUid()) == nil {
			continue
		}
		got = append(got, "delete "+command.GetTarget().GetName())
		if !w.isBorneOut(command) {
			w.t.Fatalf("the deleter keeps %s", command.GetTarget().GetName())
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		w.t.Fatalf("the commands are %q, want %q", got, want)
	}
}

func TestAPlanReachesTheEndOfALongForWhateverElseComesDueBefore(t *testing.T) {
	w := newWorld(t, "Job", isDone+", since: object.status.at, for: 1m")
	for i := range 600 {
		w.put("Job", fmt.Sprint("job-", i), "status: {done: true, at: '"+w.Now.Add(time.Duration(i)*time.Minute).Format(time.RFC3339)+"'}")
	}
	spec := ruleSpec(configMap, "unused: true, for: 30d")
	w.Rule(cleanup.RuleKind, "unused", spec)
	w.Put(w.Object("v1", configMap, "a", "x"))

	draft := simulate.Draft{Job: cleanup.Job(), Name: "unused", Spec: jobtest.Decode(t, spec)}
	plan := simulate.NewPlan(jobs.All, w.Name, []simulate.Draft{draft}, w.Now)
	for _, record := range w.Log() {
		plan.Load(record)
	}
	entries := plan.Run(t.Context()).Entries
	if len(entries) != 1 || entries[0].GetResult() != "dryRun" || !entries[0].GetTime().AsTime().Equal(w.Now.AddDate(0, 0, 30)) {
		t.Errorf("the plan is %v", entries)
	}
}
