package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// chore is a CleanupRule as users get it, with its targets and decoys. Many share one cluster and one Sexton, each in
// namespaces of its own.
type chore struct {
	name      string
	rule      map[string]any
	specimens []*specimen
}

// newChore makes a rule's specimens.
func (m *specimenMaker) newChore(rule map[string]any, specimens map[string][]*specimen) *chore {
	m.Helper()
	c := &chore{name: rule["metadata"].(map[string]any)["name"].(string), rule: rule}
	listed := specimens[c.name]
	delete(specimens, c.name)
	hasTarget := slices.ContainsFunc(listed, func(one *specimen) bool { return one.Goes })
	hasDecoy := slices.ContainsFunc(listed, func(one *specimen) bool { return one.Stays != "" })
	if !hasTarget || !hasDecoy {
		m.Fatalf("the rule %s needs a target and a decoy of its own in testdata/cleanup", c.name)
	}
	for _, one := range listed {
		c.specimens = append(c.specimens, m.add(one, c.name, "")...)
	}
	return c
}

// enforced returns the rule with the only changes that a test may make: its mode, irreversible, namespaces and for.
func (c *chore) enforced() map[string]any {
	spec := c.rule["spec"].(map[string]any)
	spec["mode"], spec["irreversible"] = "Enforce", true

	var homes []string
	for _, one := range c.specimens {
		if one.Goes || one.Stays != "" {
			homes = append(homes, one.home())
		}
	}
	if fmt.Sprint(spec["namespaces"]) == "[*]" && !slices.Contains(homes, "") {
		spec["namespaces"] = slices.Compact(sorted(homes))
	}

	since, _ := spec["since"].(string)
	canBeBackdated := since != "" && !strings.Contains(since, "creationTimestamp")
	switch {
	case spec["idle"] == true: // A busy namespace must not look idle just because the machine is slow.
		spec["for"] = "5s"
	case !canBeBackdated && spec["for"] != "0s":
		spec["for"] = "1s"
	}
	return c.rule
}

// runChores applies the rules, and demands that just the targets go, and that each decoy stays for its reason.
func (m *specimenMaker) runChores(chores []*chore) {
	m.Helper()
	var all []*specimen
	var manifests string
	for _, c := range chores {
		all = append(all, c.specimens...)
		manifests += m.asJSON(c.enforced()) + "\n"
	}
	for _, one := range all {
		m.ripen(one)
	}
	m.churn(all)
	applied := time.Now()
	m.createAll(manifests)

	var ledger []rig.Entry
	m.eventually(func() error {
		ledger = m.entries("log", "--limit", "0")
		for _, c := range chores {
			for _, one := range c.specimens {
				if one.Goes && !c.explains(ledger, one) {
					return fmt.Errorf("%s has not cleaned up %s: %s", c.name, one, m.whyOf(one))
				}
			}
		}
		return nil
	})
	for _, c := range chores {
		m.Run(c.name, func(t *testing.T) {
			s := *m.scene
			s.T = t
			s.checkChore(c, ledger)
		})
	}
	m.expectOnlyDeletesOf(all, applied)
}

// churn keeps editing the specimens that ask for it, until the test ends.
func (s *scene) churn(all []*specimen) {
	var editors sync.WaitGroup
	s.Cleanup(editors.Wait)
	for _, one := range all {
		if one.Churn == "" {
			continue
		}
		edits := 0
		edit := func(ctx context.Context) {
			edits++
			_ = one.object.Patch(ctx, fmt.Sprintf(one.Churn, edits)) // It fails once a target's namespace has gone.
		}
		s.must(one.object.Patch(s.Context(), fmt.Sprintf(one.Churn, edits)))
		editors.Go(func() { wait.UntilWithContext(s.Context(), edit, 500*time.Millisecond) })
	}
}

// explains reports whether one of some entries gives a specimen its fate, under this rule.
func (c *chore) explains(entries []rig.Entry, one *specimen) bool {
	reason, says := one.Stays, one.Says
	if one.Goes {
		reason = "CleanedUp"
	}
	if says == "" && (reason == "InUse" || reason == "Mentioned") {
		says = one.By.String()
	}
	return slices.ContainsFunc(entries, func(entry rig.Entry) bool {
		isAbout := entry.Target.UID == one.object.UID && entry.Rule == c.name
		return isAbout && (entry.Result == "done") == one.Goes && entry.Reason == reason && strings.Contains(entry.Message, says)
	})
}

func (s *scene) checkChore(c *chore, ledger []rig.Entry) {
	s.Helper()
	for _, one := range c.specimens {
		if !one.Goes && one.Stays == "" {
			continue
		}
		object, err := one.object.Now(s.Context())
		s.must(err)
		switch isGone := object == nil || object.GetDeletionTimestamp() != nil; {
		case isGone && !one.Goes:
			s.Errorf("%s has been deleted, and should have been kept as %s", one, one.Stays)
		case !isGone && one.Goes:
			s.Errorf("%s is still there", one)
		case !c.explains(ledger, one):
			s.awaitReason(c, one)
		}
	}
}

func (s *scene) awaitReason(c *chore, decoy *specimen) {
	s.Helper()
	s.eventually(func() error {
		var answer struct{ Now []rig.Entry }
		text := s.whyOf(decoy)
		if json.Unmarshal([]byte(text), &answer) != nil || !c.explains(answer.Now, decoy) {
			return fmt.Errorf("want %s kept as %s %q, got %s", decoy, decoy.Stays, decoy.Says, text)
		}
		return nil
	})
}

// whyOf returns what `sexton why -o json` prints. It asks the gateway itself, which spares a hundred starts of the program.
func (s *scene) whyOf(one *specimen) string {
	s.Helper()
	question := fmt.Sprintf(`{"object": {"kind": %q, "namespace": %q, "name": %q}}`,
		one.resource, one.object.Made.GetNamespace(), one.object.Name)
	header := http.Header{"Content-Type": {"application/json"}}
	_, answer, err := s.sexton.Request(s.Context(), http.MethodPost, "/sexton.v1.SextonService/Why", header, question)
	s.must(err)
	return answer
}

// expectOnlyDeletesOf demands that Sexton has since deleted each target once, and nothing else in the whole cluster.
func (s *scene) expectOnlyDeletesOf(all []*specimen, since time.Time) {
	s.Helper()
	var want []string
	for _, one := range all {
		if !one.Goes || one.resource == "leases" { // The audit log leaves Leases out.
			continue
		}
		verb := "delete"
		if one.object.Kind == "Pod" && hasReached(one.object.Made, "Running") {
			verb = "evict"
		}
		want = append(want, strings.Join([]string{verb, one.resource, one.home(), one.object.Name}, " "))
	}
	if got := s.deletesSince(since); !slices.Equal(sorted(got), sorted(want)) {
		s.Errorf("Sexton's deletes were\n%s\nwant\n%s", strings.Join(sorted(got), "\n"), strings.Join(sorted(want), "\n"))
	}
}

// deletesSince returns Sexton's deletes and evictions in the audit log, as "VERB RESOURCE NAMESPACE NAME".
func (s *scene) deletesSince(since time.Time) (got []string) {
	s.Helper()
	s.audited() // This waits for the log to catch up.
	writes, err := s.cluster.Writes()
	s.must(err)
	for _, write := range writes {
		if write.Subresource == "eviction" {
			write.Verb = "evict"
		}
		isDelete := write.Verb == "evict" || strings.HasPrefix(write.Verb, "delete")
		isOurs := strings.HasPrefix(write.UserAgent, "sexton") && write.Time.After(since)
		if isDelete && isOurs && write.Code < http.StatusMultipleChoices {
			got = append(got, strings.Join([]string{write.Verb, write.Resource, write.Namespace, write.Name}, " "))
		}
	}
	return got
}
