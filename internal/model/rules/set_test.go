package rules_test

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The last kind is one of a later release. One name begins with another, which a search by name must tell apart.
var (
	setKinds = []string{refresh.RuleKind, reap.RuleKind, "LaterRule"}
	setNames = []string{"a", "a-b", "b"}
)

func ruleFact(kind, name, uid string, generation int64) *pb.Object {
	return &pb.Object{
		Ref:        &pb.Ref{ApiVersion: rules.APIVersion, Kind: kind, Name: name, Uid: uid},
		Generation: generation,
		Detail:     &pb.Object_Rule{Rule: &pb.Rule{SpecJson: "{}"}},
	}
}

func TestASetFindsJustTheRulesThatWereLastPutAndNotRemoved(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		set, generations := jobs.All.NewRuleSet(), map[string]int64{}
		for generation := range int64(rapid.IntRange(1, 30).Draw(t, "steps")) {
			kind, name := rapid.SampledFrom(setKinds).Draw(t, "kind"), rapid.SampledFrom(setNames).Draw(t, "name")
			// Two rules share a name while one that was applied anew has arrived before the removal of its predecessor.
			uid := kind + name + rapid.SampledFrom([]string{"1", "2"}).Draw(t, "uid")
			if rapid.IntRange(0, 2).Draw(t, "removes") == 0 {
				set.Remove(uid)
				delete(generations, uid)
			} else {
				set.Put(ruleFact(kind, name, uid, generation))
				generations[uid] = generation
			}
			if _, isThere := generations[uid]; !isThere && set.WithUID(uid) != nil {
				t.Fatalf("WithUID finds the removed rule %s", uid)
			}
			checkLists(t, set, generations)
			checkSearches(t, set)
		}
	})
}

func checkLists(t *rapid.T, set *rules.Set, generations map[string]int64) {
	all, listed := set.All(), map[string]int64{}
	for _, rule := range all {
		listed[rule.Ref.GetUid()] = rule.Ref.GetGeneration()
		if set.WithUID(rule.Ref.GetUid()) != rule {
			t.Fatalf("WithUID does not find %v", rule.Ref)
		}
	}
	if len(all) != len(generations) || !maps.Equal(listed, generations) {
		t.Fatalf("the set lists %d rules, %v, want %v", len(all), listed, generations)
	}
	order := append(jobs.RuleKinds.Names(), "LaterRule")
	if !slices.IsSortedFunc(all, func(a, b *rules.Common) int {
		byKind := cmp.Compare(slices.Index(order, a.Ref.GetKind()), slices.Index(order, b.Ref.GetKind()))
		return cmp.Or(byKind, cmp.Compare(a.Ref.GetName(), b.Ref.GetName()), cmp.Compare(a.Ref.GetUid(), b.Ref.GetUid()))
	}) {
		t.Fatalf("the rules are out of order")
	}
	braked := slices.DeleteFunc(slices.Clone(all), func(rule *rules.Common) bool { return !rule.HasBrake() })
	if got := rules.Commons(set.Deleting()); !slices.Equal(got, braked) {
		t.Fatalf("Deleting lists %d rules, which are not the %d that have a brake", len(got), len(braked))
	}
}

func checkSearches(t *rapid.T, set *rules.Set) {
	for _, kind := range append([]string{"NoRule"}, setKinds...) {
		ofKind := slices.DeleteFunc(slices.Clone(set.All()), func(rule *rules.Common) bool { return rule.Ref.GetKind() != kind })
		if !slices.Equal(set.OfKind(kind), ofKind) || set.Has(kind) != (len(ofKind) > 0) {
			t.Fatalf("OfKind(%s) lists %d rules, want %d", kind, len(set.OfKind(kind)), len(ofKind))
		}
		for _, name := range append([]string{"", "z"}, setNames...) {
			var want *rules.Common
			if i := slices.IndexFunc(ofKind, func(rule *rules.Common) bool { return rule.Ref.GetName() == name }); i >= 0 {
				want = ofKind[i]
			}
			if set.Named(kind, name) != want || set.WithKey(kind+"/"+name) != want {
				t.Fatalf("%s/%s is found as %v, want %v", kind, name, set.Named(kind, name), want)
			}
		}
	}
}

func TestARuleIsOnlyGivenAsTheTypeThatItWasCompiledTo(t *testing.T) {
	set := jobs.All.NewRuleSet()
	set.Put(ruleFact(reap.RuleKind, "a", "1", 1))
	rule := set.WithUID("1")
	if typed := rules.As[*reap.Rule](rule); typed == nil || typed.Base() != rule {
		t.Errorf("a reap rule is given as %v", typed)
	}
	if rules.As[*refresh.Rule](rule) != nil || rules.As[*reap.Rule](nil) != nil {
		t.Error("a rule of another kind, or none, is given as a rule")
	}
}
