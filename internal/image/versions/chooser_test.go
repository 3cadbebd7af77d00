package versions_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/image/versions"
)

func TestAChooserAgreesWithHighestOf(t *testing.T) {
	anyTag := rapid.StringMatching(`(v?[012](\.(0|9|10)){0,2}(-rc\.[12])?(-alpine)?|main-0?(9|10|11)(-[ab])?|latest)`)
	anyPolicy := rapid.SampledFrom([]string{
		"semver:^1", "semver:~1.9", "semver:>=0.0.0-0", "semver:*", "glob:main-*", "regexp:^main-", `regexp:^main-(\d+)`, "regexp:(.*)",
		"keel:all", "keel:major", "keel:minor", "keel:patch", "keel:force", "keel:glob:*", "keel:glob:main-*", "keel:regexp:.",
		`keel:regexp:(?P<compare>\d+)$`,
	})
	rapid.Check(t, func(t *rapid.T) {
		policy, err := versions.ParseAny(anyPolicy.Draw(t, "policy"))
		if err != nil {
			t.Fatal(err)
		}
		tags := rapid.SliceOfN(anyTag, 20, 80).Draw(t, "tags")
		chooser := versions.NewChooser(policy, tags)
		for _, present := range rapid.SliceOfN(anyTag, 10, 10).Draw(t, "present") {
			if got, want := chooser.Highest(present), versions.HighestOf(policy, present, tags); got != want {
				t.Fatalf("from %s: got %q, want %q", present, got, want)
			}
		}
	})
}
