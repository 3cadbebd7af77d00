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

// A process may log so many warnings and errors, and so many more for each minute of the run.
const baseWarnings, warningsPerMinute = 30, 60

// linesPerMinute bounds all that it logs.
const linesPerMinute = 600

// ledgerPatience is how long the ledger may lag behind the last effect. The planner queues commands again every 30 s.
const ledgerPatience = 45 * time.Second

// harm is a finding that waiting cannot undo.
type harm struct{ error }

func harmf(format string, args ...any) error { return harm{fmt.Errorf(format, args...)} }

// judge waits until every expected effect is there, and the scripts have ended. Sexton gets no other help than a
// retry of what 500s have made dead letters, and a resume of the pauses that come back after a loss of the bus's data.
func (r *run) judge(ctx context.Context) error {
	healed := time.Now()
	incomplete := healed
	for {
		r.advance(ctx)
		m := r.newMaker(ctx)
		_ = errors.Join(m.retryWornOut(), m.resumeRestored()) // The next round tries again.
		findings := r.examine(ctx)
		_, harmed := errors.AsType[harm](errors.Join(findings...))
		if len(findings) == 0 {
			r.result.Recovery = max(r.result.Recovery, time.Since(healed))
			r.say("recovered in %s: %d effects, %d decoys", time.Since(healed).Round(100*time.Millisecond), r.result.Effects, r.result.Decoys)
			return nil
		}
		if !strings.HasPrefix(findings[0].Error(), "missing from the ledger") {
			incomplete = time.Now()
		}
		if harmed || ctx.Err() != nil || time.Since(healed) > r.Patience || time.Since(incomplete) > ledgerPatience {
			if harmed {
				findings = slices.DeleteFunc(findings, func(err error) bool { return !errors.As(err, &harm{}) })
			}
			return fmt.Errorf("%d findings after %s:\n%w\n%s", len(findings), time.Since(healed).Round(time.Second), errors.Join(findings[:min(len(findings), 12)]...), r.describe(ctx))
		}
		time.Sleep(500 * time.Millisecond)
	}
}

// describe is for whoever reads a failure. The verdict does not rest on it.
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

func (r *run) examine(ctx context.Context) (findings []error) {
	// Copied first: a trap that springs later is then judged in the next round, and never by half.
	r.mu.Lock()
	subjects := make([]subject, len(r.subjects))
	for i, s := range r.subjects {
		subjects[i] = *s
	}
	r.mu.Unlock()
	seen, err := r.gather(ctx)
	if err != nil {
		return []error{err}
	}
	r.result.Effects, r.result.Decoys = 0, 0
	var owed []debt
	for _, s := range subjects {
		for _, write := range seen.writes[s.Name] {
			findings = append(findings, examineBans(write, s.ban), examineEviction(write, s.evicted))
			findings = append(findings, r.examinePauses(write, s.rule, s.made))
		}
		findings = append(findings, examineOrder(s, seen), r.examineSubject(s, seen.writes[s.Name], seen.objects[s.UID], &owed))
	}
	for _, s := range subjects {
		delete(seen.writes, s.Name)
	}
	for _, a := range r.apps {
		for _, write := range seen.writes[a.Name] {
			findings = append(findings, examineBans(write, a.bans...), examineEviction(write, a.Refresh == "evict"))
			findings = append(findings, r.examinePauses(write, a.rule, a.causeOf(write)))
		}
		findings = append(findings, r.examineApp(ctx, a, seen.writes[a.Name], &owed))
		delete(seen.writes, a.Name)
	}
	for name, writes := range seen.writes {
		findings = append(findings, harmf("wrong write: %s of %s %s, which no job calls for", writes[0].Verb, writes[0].Resource, name))
	}
	findings = append(findings, r.examineBrake(subjects, seen), r.examineLogs(), r.examineProcesses(ctx), r.appProxy.witnessed())
	findings = append(findings, r.examineScripts()...)
	if findings = slices.DeleteFunc(findings, func(err error) bool { return err == nil }); len(findings) > 0 {
		return findings
	}
	return r.examineLedger(ctx, owed)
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
			if !strings.HasPrefix(w.UserAgent, "sexton") || w.Code >= http.StatusMultipleChoices || w.Resource == "events" || w.Subresource == "status" {
				continue
			}
			name := w.Name
			if i := slices.IndexFunc(r.apps, func(a *app) bool { return strings.HasPrefix(w.Name, a.Name+"-") }); i >= 0 {
				name = r.apps[i].Name
			}
			seen.writes[name] = append(seen.writes[name], w)
		}
	}
	return seen, nil
}

// debt is a write that the ledger must show.
type debt struct {
	action string
	write  sandbox.Write
}

func (r *run) examineSubject(s subject, writes []sandbox.Write, now *unstructured.Unstructured, owed *[]debt) error {
	what := s.Kind + " " + s.Name
	if s.optional {
		s.actions, s.gone = slices.Repeat([]string{"delete"}, min(1, len(writes))), len(writes) > 0
		if now == nil && !s.gone {
			s.actions, s.gone = []string{"delete"}, true
		}
	}
	if slices.Contains(s.actions, awaitingTrap) {
		return fmt.Errorf("missing effect: Sexton has not tried to write to %s", what)
	}
	if len(s.actions) == 0 {
		r.result.Decoys++
	}
	controller := ""
	if now != nil && metav1.GetControllerOf(now) != nil {
		controller = string(metav1.GetControllerOf(now).UID)
	}
	switch {
	case len(writes) > len(s.actions):
		return harmf("wrong write: %s needs %q, and Sexton made %d writes, the last a %s", what, s.actions, len(writes), writes[len(writes)-1].Verb)
	case !s.gone && (now == nil || now.GetDeletionTimestamp() != nil):
		return harmf("wrong delete: %s is gone", what)
	case s.gone && now != nil, controller != s.controller, slices.Contains(s.actions, "addFinalizer") && len(now.GetFinalizers()) != 1:
		return fmt.Errorf("missing effect: %s needs %q, and has had %d writes", what, s.actions, len(writes))
	}
	// An API server that is killed can apply a write and not log it, so there may be fewer than were needed.
	r.result.Effects += len(writes)
	for i := range writes {
		*owed = append(*owed, debt{s.actions[len(s.actions)-len(writes)+i], writes[i]})
	}
	return nil
}

// examineOrder finds a write that was made before it was right.
func examineOrder(s subject, seen evidence) error {
	writes := seen.writes[s.Name]
	if len(writes) == 0 || len(writes) < len(s.actions) {
		return nil
	}
	last := writes[len(writes)-1]
	if last.Finished.Before(s.notBefore) {
		return harmf("wrong write: the %s of %s came %s before its cause", last.Verb, s.Name, s.notBefore.Sub(last.Finished))
	}
	for _, name := range s.after {
		if slices.ContainsFunc(seen.writes[name], func(w sandbox.Write) bool { return w.Time.After(last.Finished) }) {
			return harmf("wrong write: %s lost its finalizer before %s was deleted", s.Name, name)
		}
	}
	return nil
}

func (r *run) examineApp(ctx context.Context, a *app, writes []sandbox.Write, owed *[]debt) error {
	if err := a.examineRounds(writes); err != nil {
		return err
	}
	if err := r.checkCurrent(ctx, a); err != nil {
		return fmt.Errorf("lost push: %s: %w", a.Name, err)
	}
	r.result.Effects += len(writes)
	for _, write := range writes {
		*owed = append(*owed, debt{a.Refresh, write})
	}
	return nil
}

// examineEviction finds a running pod that was deleted, which no disruption budget can stop.
func examineEviction(write sandbox.Write, mustEvict bool) error {
	if mustEvict && write.Subresource != "eviction" {
		return harmf("%s: %s was not evicted, but got a %s", passedBudget, write.Name, write.Verb)
	}
	return nil
}

// examineBrake allows one budget for each life of the bus.
func (r *run) examineBrake(subjects []subject, seen evidence) error {
	targets, deleted := 0, 0
	for _, s := range subjects {
		if s.rule == brakedRule {
			if targets++; seen.objects[s.UID] == nil {
				deleted++
			}
		}
	}
	if deleted > brakeBudget*(1+len(r.wipes)) {
		return harmf("the brake was passed: %d of %d targets are gone", deleted, targets)
	}
	return nil
}

func (r *run) examineLogs() error {
	for _, s := range r.services {
		log := s.Log()
		warnings := strings.Count(log, `"level":"WARN"`) + strings.Count(log, `"level":"ERROR"`)
		r.result.Warnings = max(r.result.Warnings, warnings)
		lines, minutes := strings.Count(log, "\n"), time.Since(r.began).Minutes()
		if float64(warnings) > baseWarnings+warningsPerMinute*minutes || float64(lines) > linesPerMinute*(1+minutes) {
			return harmf("unbounded log: a %s has logged %d lines and %d warnings, in %s", s.name, lines, warnings, s.LogFile)
		}
		if strings.Contains(log, "panic") || strings.Contains(log, "fatal error") {
			return harmf("crash: see %s", s.LogFile)
		}
		// No fault damages a file, and a script's resume would end a false hold unseen.
		if strings.Contains(log, "(StoreDamaged, since") || strings.Contains(log, "(StoreRestored, since") && !slices.Contains(r.Faults, OldStore) {
			return harmf("a sound store was held: see %s", s.LogFile)
		}
	}
	if violation := r.nats.Violation(); violation != "" {
		return harmf("a service lacks a permission on the bus: %s", violation)
	}
	return nil
}

// examineProcesses finds one that its twin would cover for.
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
