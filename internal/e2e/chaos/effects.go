package chaos

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// expectedEntry is a write that the ledger must show.
type expectedEntry struct {
	action string
	write  sandbox.Write
}

// decideOptional expects of a subject that may go or stay whichever of the two has begun.
func (s *subject) decideOptional(writes []sandbox.Write, now *unstructured.Unstructured) {
	s.actions = []string{}
	s.gone = len(writes) > 0 || now == nil
	if s.gone {
		s.actions = []string{"delete"}
	}
}

// isFinalState reports whether a subject's object is as it must be in the end. now is nil only if the object must go.
func (s *subject) isFinalState(now *unstructured.Unstructured) bool {
	if s.gone && now != nil {
		return false
	}
	if controllerOf(now) != s.controller {
		return false
	}
	return !slices.Contains(s.actions, "addFinalizer") || len(now.GetFinalizers()) == 1
}

// controllerOf returns the UID of an object's controller, or "" if it has none or is gone.
func controllerOf(object *unstructured.Unstructured) string {
	if object == nil || metav1.GetControllerOf(object) == nil {
		return ""
	}
	return string(metav1.GetControllerOf(object).UID)
}

// examineSubject compares a subject's writes, and its object as it is now, with what was expected. If they agree, it adds
// the writes to those that the ledger must show.
func (r *run) examineSubject(s subject, writes []sandbox.Write, now *unstructured.Unstructured, expected *[]expectedEntry) error {
	what := s.Kind + " " + s.Name
	if s.optional {
		s.decideOptional(writes, now)
	}
	if slices.Contains(s.actions, awaitingTrap) {
		return fmt.Errorf("missing effect: Sexton has not tried to write to %s", what)
	}
	if len(s.actions) == 0 {
		r.result.Decoys++
	}
	isDeleted := now == nil || now.GetDeletionTimestamp() != nil
	switch {
	case len(writes) > len(s.actions):
		last := writes[len(writes)-1]
		return harmf("wrong write: %s needs %q, and Sexton made %d writes, the last a %s", what, s.actions, len(writes), last.Verb)
	case isDeleted && !s.gone:
		return harmf("wrong delete: %s is gone", what)
	case !s.isFinalState(now):
		return fmt.Errorf("missing effect: %s needs %q, and has had %d writes", what, s.actions, len(writes))
	}
	// An API server that is killed can apply a write and not log it, so there may be fewer writes than actions.
	r.result.Effects += len(writes)
	loggedActions := s.actions[len(s.actions)-len(writes):]
	for i, write := range writes {
		*expected = append(*expected, expectedEntry{loggedActions[i], write})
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

// examineApp is examineSubject for a workload that is refreshed.
func (r *run) examineApp(ctx context.Context, a *app, writes []sandbox.Write, expected *[]expectedEntry) error {
	if err := a.examineRounds(writes); err != nil {
		return err
	}
	if err := r.checkCurrent(ctx, a); err != nil {
		return fmt.Errorf("lost push: %s: %w", a.Name, err)
	}
	if err := a.CheckNotOwned(ctx, r.Cluster.Client); err != nil {
		return fmt.Errorf("missing effect: %w", err)
	}
	r.result.Effects += len(writes)
	for _, write := range writes {
		*expected = append(*expected, expectedEntry{a.Refresh, write})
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

// examineBrake allows a rule one budget of deletes in the main namespace, and one more each time the bus has lost its data.
func (r *run) examineBrake(rule string, subjects []subject, seen evidence) error {
	targets := 0
	deleted := 0
	for _, s := range subjects {
		if s.rule != rule || s.Made.GetNamespace() != namespace {
			continue
		}
		targets++
		if seen.objects[s.UID] == nil {
			deleted++
		}
	}
	if deleted > brakeBudget*(1+len(r.wipes)) {
		return harmf("the brake of %s was passed: %d of %d targets are gone", rule, deleted, targets)
	}
	return nil
}
