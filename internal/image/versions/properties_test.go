package versions_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/image/versions"
)

// spelling is a version tag in its parts, so that a test need not parse it.
type spelling struct {
	prefix  string
	numbers []int
	// candidate is the number of a release candidate, or release.
	candidate int
	suffix    string
}

const release = 100

func (s spelling) String() string {
	tag := s.prefix + strings.ReplaceAll(strings.Trim(fmt.Sprint(s.numbers), "[]"), " ", ".")
	if s.candidate != release {
		tag += fmt.Sprint("-rc", s.candidate)
	}
	return tag + s.suffix
}

func (s spelling) rank() []int { return append(slices.Clone(s.numbers), s.candidate) }

var (
	spellings = rapid.Custom(func(t *rapid.T) spelling {
		return spelling{
			prefix:    rapid.SampledFrom([]string{"", "v"}).Draw(t, "prefix"),
			numbers:   rapid.SliceOfN(rapid.SampledFrom([]int{1, 2, 9, 10}), 2, 3).Draw(t, "numbers"),
			candidate: rapid.SampledFrom([]int{release, release, 2, 10}).Draw(t, "candidate"),
			suffix:    rapid.SampledFrom([]string{"", "", "-alpine"}).Draw(t, "suffix"),
		}
	})
	anyTags = rapid.OneOf(rapid.Map(spellings, spelling.String), rapid.StringMatching(`(latest|main-|v|1\.|1\.1\.1-)?[0-9a._-]{0,4}`),
		rapid.StringMatching(`1\.[0-9]{18,22}\.0`))

	ranges    = []string{"semver:*", "semver:^1.2", "semver:>=1.0.0-0", "semver:~1.9 || ^2.0.0-rc2"}
	ascending = slices.Concat(ranges, []string{"keel:all", "keel:major", "keel:minor", "keel:patch,matchPreRelease=false", "keel:glob:*"})
	sorted    = slices.Concat(ascending, []string{`regexp:(\d.*)`, "keel:force", "keel:regexp:.", `keel:regexp:(?P<compare>\d+)$`})
)

func TestARangeTakesExactlyTheHigherVersionsOfTheSameSeries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from := spellings.Draw(t, "from")
		for _, to := range rapid.SliceOfN(spellings, 20, 20).Draw(t, "to") {
			isNext := to.suffix == from.suffix && len(to.numbers) == len(from.numbers) && slices.Compare(to.rank(), from.rank()) > 0
			for text, want := range map[string]bool{
				"semver:>=0.0.0-0": isNext,
				"semver:*":         isNext && to.candidate == release,
				"semver:^1":        isNext && to.candidate == release && to.numbers[0] == 1,
			} {
				if why := mustParse(t, text).WhyNot(from.String(), to.String()); (why == "") != want {
					t.Fatalf("under %s from %s to %s: got %q", text, from, to, why)
				}
			}
		}
	})
}

func TestNoPolicyOfKeelsTakesLowerNumbers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from, to := spellings.Draw(t, "from"), spellings.Draw(t, "to")
		for _, text := range sorted {
			isTaken := strings.HasPrefix(text, "keel:") && mustParse(t, text).WhyNot(from.String(), to.String()) == ""
			if isTaken && slices.Compare(to.numbers, from.numbers) < 0 {
				t.Fatalf("%s moves from %s to %s", text, from, to)
			}
		}
	})
}

func TestPushesInAnyOrderAndTwiceEndOnTheVersionThatAPollTakes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy, first := mustParse(t, rapid.SampledFrom(ranges).Draw(t, "range")), spellings.Draw(t, "first").String()
		tags, present := rapid.SliceOfN(anyTags, 10, 30).Draw(t, "tags"), first
		for _, tag := range rapid.Permutation(slices.Concat(tags, tags)).Draw(t, "pushes") {
			if policy.WhyNot(present, tag) == "" {
				present = tag
			}
		}
		polled := versions.HighestOf(policy, first, tags)
		if (polled == "") != (present == first) || polled != "" && policy.Compare(present, polled) != 0 {
			t.Fatalf("pushes end on %s, and a poll on %q", present, polled)
		}
	})
}

func TestPollsComeToRestWhateverTheOrderOfTheList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tags := slices.DeleteFunc(rapid.SliceOfN(anyTags, 5, 20).Draw(t, "tags"), func(tag string) bool { return tag == "" })
		shuffled, first := rapid.Permutation(tags).Draw(t, "shuffled"), anyTags.Draw(t, "first")
		for _, text := range sorted {
			pollUntilRest(t, mustParse(t, text), first, tags, shuffled)
		}
	})
}

func pollUntilRest(t *rapid.T, policy versions.Policy, first string, tags, shuffled []string) {
	for path := []string{first}; ; {
		present := path[len(path)-1]
		next := versions.HighestOf(policy, present, tags)
		if other := versions.HighestOf(policy, present, shuffled); other != next {
			t.Fatalf("%s moves from %s to %q or %q", policy, present, next, other)
		}
		if next == "" {
			return
		}
		if slices.Contains(path, next) {
			t.Fatalf("%s goes round: %v, %s", policy, path, next)
		}
		path = append(path, next)
	}
}

func TestAPolicyThatTakesTheHighestNeverComesBackToATag(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tags := rapid.SliceOfN(anyTags, 5, 20).Draw(t, "tags")
		for _, text := range ascending {
			policy, path := mustParse(t, text), []string{tags[0]}
			for _, tag := range slices.Concat(tags, tags, tags) {
				if policy.WhyNot(path[len(path)-1], tag) != "" {
					continue
				}
				if slices.Contains(path, tag) {
					t.Fatalf("%s goes round: %v, %s", text, path, tag)
				}
				path = append(path, tag)
			}
		}
	})
}

func TestAnyTextIsRefusedOrReadsBackAsTheSamePolicy(t *testing.T) {
	texts := rapid.StringMatching(`(semver|glob|regexp|keel:glob|keel:regexp):[-0-9xrc.*^~<>=|, ()\[\]?\\]{0,8}`)
	rapid.Check(t, func(t *rapid.T) {
		present, tag := anyTags.Draw(t, "present"), anyTags.Draw(t, "tag")
		for _, text := range rapid.SliceOfN(texts, 10, 10).Draw(t, "texts") {
			policy, err := versions.ParseAny(text)
			if err != nil {
				continue
			}
			again := mustParse(t, policy.String())
			if again.String() != policy.String() || again.WhyNot(present, tag) != policy.WhyNot(present, tag) {
				t.Fatalf("%q reads back as %q", text, again)
			}
		}
	})
}
