package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

const (
	// A process may log baseWarnings warnings and errors, and warningsPerMinute more for each minute of the run.
	baseWarnings      = 30
	warningsPerMinute = 60
	// linesPerMinute bounds all that a process logs.
	linesPerMinute = 600
)

// problemsShown is how many problems a verdict lists.
const problemsShown = 12

// ledgerPatience is how long the ledger may lag behind the last effect. The planner queues commands again every 30 s.
const ledgerPatience = 45 * time.Second

// harm is a problem that waiting cannot undo.
type harm struct{ error }

func harmf(format string, args ...any) error { return harm{fmt.Errorf(format, args...)} }

// judge returns a Verdict unless Sexton does all its work, and then tells the channels of it.
func (r *run) judge(ctx context.Context) error {
	if err := r.judgeEffects(ctx); err != nil {
		return Verdict{err}
	}
	r.recovered = time.Now()
	if err := r.judgeNotifications(ctx); err != nil {
		return Verdict{err}
	}
	return nil
}

// judgeEffects waits until every expected effect is there, and the scripts have ended. Sexton gets no other help than a
// retry of what 500s have made dead letters, and a resume of the pauses that come back after a loss of the bus's data.
func (r *run) judgeEffects(ctx context.Context) error {
	healed := time.Now()
	// After this time, nothing has been missing but entries of the ledger.
	incomplete := healed
	for {
		r.advance(ctx)
		m := r.newMaker(ctx)
		_ = errors.Join(m.retryServerErrors(), m.resumeRestored()) // The next round tries again.
		problems := r.examine(ctx)
		if len(problems) == 0 {
			r.result.Recovery = max(r.result.Recovery, time.Since(healed))
			took := time.Since(healed).Round(100 * time.Millisecond)
			r.say("recovered in %s: %d effects, %d decoys", took, r.result.Effects, r.result.Decoys)
			return nil
		}
		if !strings.HasPrefix(problems[0].Error(), "missing from the ledger") {
			incomplete = time.Now()
		}
		harms := slices.DeleteFunc(slices.Clone(problems), func(err error) bool { return !errors.As(err, &harm{}) })
		if len(harms) > 0 {
			return r.report(ctx, harms, healed)
		}
		if ctx.Err() != nil || time.Since(healed) > r.Patience || time.Since(incomplete) > ledgerPatience {
			return r.report(ctx, problems, healed)
		}
		time.Sleep(500 * time.Millisecond)
	}
}

// report returns the error of a run in which the judge has given up.
func (r *run) report(ctx context.Context, problems []error, healed time.Time) error {
	waited := time.Since(healed).Round(time.Second)
	shown := problems[:min(len(problems), problemsShown)]
	return fmt.Errorf("%d findings after %s:\n%w\n%s", len(problems), waited, errors.Join(shown...), r.describe(ctx))
}

// describe returns Sexton's own status and queue, for whoever reads a failure. The verdict does not rest on them.
func (r *run) describe(ctx context.Context) string {
	queue := ""
	for line := range strings.Lines(r.gateway().Client(ctx, "queue").String()) {
		if !strings.Contains(line, "braked") {
			queue += line
		}
	}
	return fmt.Sprintf("%.3000s%.4000s", r.gateway().Client(ctx, "status"), queue)
}

// evidence is what the API server has recorded.
type evidence struct {
	// writes holds Sexton's writes that took effect, by the object's name or, for a workload's pods, the workload's.
	writes  map[string][]sandbox.Write
	objects map[string]*unstructured.Unstructured // by UID
}

// copySubjects returns the subjects as they are now.
func (r *run) copySubjects() []subject {
	r.mu.Lock()
	defer r.mu.Unlock()
	subjects := make([]subject, len(r.subjects))
	for i, s := range r.subjects {
		subjects[i] = *s
	}
	return subjects
}

// examine returns all that is amiss now. It looks at the ledger only once everything else is in order.
func (r *run) examine(ctx context.Context) (problems []error) {
	// The subjects are copied first, so that a trap that springs later is judged in the next round, and never by half.
	subjects := r.copySubjects()
	seen, err := r.gather(ctx)
	if err != nil {
		return []error{err}
	}
	r.result.Effects = 0
	r.result.Decoys = 0
	var expected []expectedEntry
	for _, s := range subjects {
		for _, write := range seen.writes[s.Name] {
			problems = append(problems, examineBans(write, s.ban), examineEviction(write, s.evicted))
			problems = append(problems, r.examinePauses(write, s.rule, s.made))
		}
		problems = append(problems, examineOrder(s, seen), r.examineSubject(s, seen.writes[s.Name], seen.objects[s.UID], &expected))
	}
	for _, s := range subjects {
		delete(seen.writes, s.Name)
	}
	for _, a := range r.apps {
		for _, write := range seen.writes[a.Name] {
			problems = append(problems, examineBans(write, a.bans...), examineEviction(write, a.Refresh == "evict"))
			problems = append(problems, r.examinePauses(write, a.rule, a.causeOf(write)))
		}
		problems = append(problems, r.examineApp(ctx, a, seen.writes[a.Name], &expected))
		delete(seen.writes, a.Name)
	}
	for _, p := range r.pipelines {
		problems = append(problems, r.examinePipeline(ctx, p, &expected)...)
		delete(seen.writes, p.staging.Name)
		delete(seen.writes, p.production.Name)
	}
	for name, writes := range seen.writes { // What is left belongs to no subject and to no app.
		problems = append(problems, harmf("wrong write: %s of %s %s, which no job calls for", writes[0].Verb, writes[0].Resource, name))
	}
	problems = append(problems, r.examineBrake(brakedRule, subjects, seen), r.examineBrake(dividedRule, subjects, seen))
	problems = append(problems, r.examineLogs(), r.examineProcesses(ctx))
	problems = append(problems, r.appProxy.witnessed(), r.hubProxy.witnessed())
	problems = append(problems, r.examineScripts()...)
	problems = slices.DeleteFunc(problems, func(err error) bool { return err == nil })
	if len(problems) > 0 {
		return problems
	}
	return r.examineLedger(ctx, expected)
}

func (r *run) gather(ctx context.Context) (evidence, error) {
	seen := evidence{writes: map[string][]sandbox.Write{}, objects: map[string]*unstructured.Unstructured{}}
	for _, kind := range []string{"v1 Pod", "v1 ConfigMap", "v1 Secret", "example.com/v1 Stack"} {
		apiVersion, name, _ := strings.Cut(kind, " ")
		list, err := r.Cluster.Dynamic.Resource(rig.ResourceOf(apiVersion, name)).List(ctx, metav1.ListOptions{})
		if err != nil {
			return seen, err
		}
		for i := range list.Items {
			seen.objects[string(list.Items[i].GetUID())] = &list.Items[i]
		}
	}
	for _, cluster := range []*sandbox.Cluster{r.Cluster, r.hub} {
		writes, err := cluster.Writes()
		if err != nil {
			return seen, err
		}
		for _, w := range writes {
			if isEffect(w) {
				name := r.judgedUnder(w)
				seen.writes[name] = append(seen.writes[name], w)
			}
		}
	}
	return seen, nil
}

// isEffect reports whether Sexton has changed an object by a write. Its Events, the status of its rules and
// managedFields do not count.
func isEffect(w sandbox.Write) bool {
	succeeded := w.Code < http.StatusMultipleChoices
	isReport := w.Resource == "events" || w.Subresource == "status"
	return strings.HasPrefix(w.UserAgent, "sexton") && succeeded && !isReport && !w.IsDisown()
}

// judgedUnder returns the name of the object that was written or, for the pod of an app, the app's.
func (r *run) judgedUnder(w sandbox.Write) string {
	for _, a := range r.apps {
		if strings.HasPrefix(w.Name, a.Name+"-") {
			return a.Name
		}
	}
	return w.Name
}

// examineLogs finds a process that logs without bounds, has crashed, has held a sound store, or lacks a permission.
func (r *run) examineLogs() error {
	for _, s := range r.services {
		log := s.Log()
		warnings := strings.Count(log, `"level":"WARN"`) + strings.Count(log, `"level":"ERROR"`)
		r.result.Warnings = max(r.result.Warnings, warnings)
		lines := strings.Count(log, "\n")
		minutes := time.Since(r.began).Minutes()
		if float64(warnings) > baseWarnings+warningsPerMinute*minutes || float64(lines) > linesPerMinute*(1+minutes) {
			return harmf("unbounded log: a %s has logged %d lines and %d warnings, in %s", s.name, lines, warnings, s.LogFile)
		}
		if strings.Contains(log, "panic") || strings.Contains(log, "fatal error") {
			return harmf("crash: see %s", s.LogFile)
		}
		// No fault damages a file. A hold without a cause has to be found in the log, since a script's resume would end it unseen.
		heldAsDamaged := strings.Contains(log, "(StoreDamaged, since")
		heldAsRestored := strings.Contains(log, "(StoreRestored, since")
		if heldAsDamaged || heldAsRestored && !slices.Contains(r.Faults, OldStore) {
			return harmf("a sound store was held: see %s", s.LogFile)
		}
	}
	if violation := r.nats.Violation(); violation != "" {
		return harmf("a service lacks a permission on the bus: %s", violation)
	}
	return nil
}

// examineProcesses finds a process that has ended or is not ready. The other of its role would hide that by doing its work.
func (r *run) examineProcesses(ctx context.Context) error {
	for _, s := range r.services {
		if s.Exited() {
			return harmf("crash: a %s has ended by itself; see %s", s.name, s.LogFile)
		}
		if status, _, err := s.Request(ctx, http.MethodGet, "/readyz", nil, ""); err != nil || status != http.StatusOK {
			return fmt.Errorf("no recovery: a %s is not ready; see %s", s.name, s.LogFile)
		}
	}
	return nil
}
