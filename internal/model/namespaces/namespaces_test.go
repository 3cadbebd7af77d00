package namespaces

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestWhatBelongsToATeam(t *testing.T) {
	team := Set{"shared", "team-a-*"}
	for _, row := range []struct {
		ref  *pb.Ref
		want bool
	}{
		{&pb.Ref{Kind: "Pod", Namespace: "team-a-web", Name: "x"}, true},
		{&pb.Ref{Kind: "Pod", Namespace: "shared-not", Name: "shared"}, false},
		{&pb.Ref{ApiVersion: "v1", Kind: "Namespace", Name: "shared"}, true},
		{&pb.Ref{ApiVersion: "v1", Kind: "Namespace", Name: "team-b"}, false},
		{&pb.Ref{ApiVersion: "example.com/v1", Kind: "Namespace", Name: "shared"}, false},
		{&pb.Ref{Kind: "PersistentVolume", Name: "team-a-data"}, false},
		{nil, false},
	} {
		if got := team.HasObject(row.ref); got != row.want || !(Set{}).HasObject(row.ref) {
			t.Errorf("%v: got %v, want %v", row.ref, got, row.want)
		}
	}
	if (Set{"*"}).Has("") {
		t.Error("* has what is in no namespace")
	}
}

func TestMalformedSetsAreRefused(t *testing.T) {
	for _, items := range [][]string{{""}, {"a,b"}, {"Team"}, {"!a"}, {"a["}, {"a/b"}, {strings.Repeat("a", 64)}, slices.Repeat([]string{"a"}, 65)} {
		if _, err := Parse(items); err == nil {
			t.Errorf("%q is accepted", items)
		}
	}
}

func TestAnIncludedSetHasNoFurtherNamespace(t *testing.T) {
	sets := rapid.SliceOfN(rapid.StringMatching(`[ab*]{1,4}`), 0, 2)
	rapid.Check(t, func(t *rapid.T) {
		outer, inner := Set(sets.Draw(t, "outer")), Set(sets.Draw(t, "inner"))
		name := rapid.StringMatching(`[ab]{0,5}`).Draw(t, "name")
		if !outer.Includes(outer) || outer.Includes(inner) && inner.Has(name) && !outer.Has(name) {
			t.Fatalf("%q includes %q, but not its %q", outer, inner, name)
		}
	})
}

func TestSetsWithANameInCommonOverlap(t *testing.T) {
	sets := rapid.SliceOfN(rapid.StringMatching(`[ab*]{1,4}`), 0, 2)
	rapid.Check(t, func(t *rapid.T) {
		one, other := Set(sets.Draw(t, "one")), Set(sets.Draw(t, "other"))
		name := rapid.StringMatching(`[ab]{1,5}`).Draw(t, "name")
		if one.Has(name) && other.Has(name) && (!one.Overlaps(other) || !one.Cut(other).Has(name)) {
			t.Fatalf("%q and %q both have %q, which their cut %q lacks", one, other, name, one.Cut(other))
		}
	})
	if (Set{"a-*", "c"}).Overlaps(Set{"b-*", "a"}) || (Set{"*-a"}).Overlaps(Set{"*-b", "a"}) {
		t.Error("sets with nothing in common overlap")
	}
}
