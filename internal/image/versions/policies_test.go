package versions_test

import (
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/image/versions"
)

// failer is a test, or one run of a property.
type failer interface {
	Fatalf(format string, args ...any)
}

func mustParse(t failer, text string) versions.Policy {
	policy, err := versions.ParseAny(text)
	if err != nil {
		t.Fatalf("%q %v", text, err)
	}
	return policy
}

// moves says to which tags a policy moves from a present one, and what it says of some others. Spaces separate tags.
type moves struct {
	policy, present, allowed string
	refused                  whyNot
}

// whyNot has the tags for each answer, or a part of one.
type whyNot map[string]string

func (m moves) check(t *testing.T) {
	t.Helper()
	policy := mustParse(t, m.policy)
	for tag := range strings.FieldsSeq(m.allowed) {
		if why := policy.WhyNot(m.present, tag); why != "" {
			t.Errorf("under %s from %s, %s %s", m.policy, m.present, tag, why)
		}
	}
	for want, tags := range m.refused {
		for tag := range strings.FieldsSeq(tags) {
			if why := policy.WhyNot(m.present, tag); !strings.Contains(why, want) {
				t.Errorf("under %s from %s to %s: got %q, want %q", m.policy, m.present, tag, why, want)
			}
		}
	}
}

const huge = "99999999999999999999999"

func TestWhereSextonsPoliciesMove(t *testing.T) {
	for _, m := range []moves{
		{"semver:^1.4", "1.9.0", "1.9.1 1.10.0 v1.10.0 V1.10.0 1.010.0", whyNot{
			"not higher": "1.9.0 v1.9.0 1.4.0 0.10.0", "outside": "2.0.0", "number of parts": "1.10 2",
			"pre-release": "1.10.0-rc.1 1.10.0-RC1 1.10.0-rc.01 1.10.0-beta 1.10.0-dev.3 1.10.0-0",
			"suffix":      "1.10.0-alpine 1.10.0-dev 1.10.0_1 1.10.0-22.04 1.10.0-rc.1-alpine",
			"no version":  "latest main-12 1.10.0.1 1.10. v 1." + huge + ".0",
		}},
		{"semver:^1.4", "v1.4.0-alpine", "v1.5.0-alpine 1.5.0-alpine", whyNot{
			"suffix": "v1.5.0 v1.5.0-slim v1.5.0-alpine3.20 v1.5.0-Alpine", "pre-release": "v1.5.0-rc.1-alpine",
		}},
		{"semver:^1.4", "1.4.0-22.04", "1.5.0-22.04", whyNot{"suffix": "1.5.0-24.04 1.5.0"}},
		{"semver:^1.4", "1.4", "1.10", whyNot{"number of parts": "1.10.0"}},
		{"semver:^1.4", "1.5.0-rc.1", "1.5.0", whyNot{"pre-release": "1.5.0-rc.2"}},
		{"semver:^1.4", "3.0.0", "", whyNot{"not higher": "1.10.0"}},
		{"semver:^1.4", "latest", "", whyNot{"cannot be compared": "1.10.0"}},
		{"semver:~1.4.2", "1.4.2", "1.4.10", whyNot{"outside": "1.5.0"}},
		{"semver:^0.4", "0.4.0", "0.4.1", whyNot{"outside": "0.5.0"}},
		{"semver:1.x || >=3 <4", "1.0.0", "1.1.0 3.9.0", whyNot{"outside": "2.0.0 4.0.0"}},
		{"semver:*", "2026.01.31", "2026.02.01 18446744073709551615.0.0", whyNot{"not higher": "2025.12.31"}},
		{"semver:^1.4.0-0", "1.5.0-rc9", "1.5.0-rc10 1.5.0-RC.10 1.5.0 1.6.0-alpha", whyNot{
			"not higher": "1.5.0-rc8 1.5.0-rc.9 1.5.0-beta11", "pre-release": "2.0.0-rc.1", "suffix": "1.6.0-alpine",
		}},
		{"semver:>=1.5.0-rc2", "1.4.0", "1.5.0-rc2 1.5.0-rc10 1.5.0-rc.3", whyNot{"pre-release": "1.5.0-rc1"}},
		{"glob:main-*", "main-9", "main-1 main-abc main-", whyNot{"not match": "main dev-1 xmain-1"}},
		{"glob:v[12].?", "latest", "v1.0 v2.9", whyNot{"not match": "v3.0 v1.10"}},
		{`regexp:^main-(\d+)$`, "main-9", "main-1 main-" + huge, whyNot{"not match": "main-a main-1-arm"}},
	} {
		m.check(t)
	}
}

func TestWhichPresentTagsFit(t *testing.T) {
	for _, c := range []struct{ policy, fit, unfit string }{
		{"semver:^1.4", "1.4.0 v1.9 1.4.0-alpine", "1.3.9 2.0.0 latest 1"},
		{"glob:main-*", "main-1", "7.2 main"},
		{"regexp:main", "main my-main-1", "dev"},
	} {
		policy := mustParse(t, c.policy)
		for tags, want := range map[string]bool{c.fit: true, c.unfit: false} {
			for tag := range strings.FieldsSeq(tags) {
				if policy.Fits(tag) != want {
					t.Errorf("that %s fits %s is not %v", tag, c.policy, want)
				}
			}
		}
	}
}

func TestWhatAPollTakes(t *testing.T) {
	for _, c := range []struct{ policy, present, tags, want string }{
		{"semver:^1.4", "1.4.0", "1.10.0 1.9.0 2.0.0 1.11.0-rc.1 1.12.0-alpine 1.13 latest", "1.10.0"},
		{"semver:^1.4", "v1.4.0", "1.5.0 v1.5.0", "v1.5.0"},
		{"semver:^1.4", "1.4.0", "v1.5.0 1.5.0", "1.5.0"},
		{"semver:^1.4", "1.10.0", "1.9.0 1.10.0 v1.10.0", ""},
		{"glob:main-*", "main-1", "main-2", ""},
		{`regexp:^main-\d+$`, "main-1", "main-2", ""},
		{`regexp:^main-(\d+)$`, "main-9", "main-10 main-9 main-002", "main-10"},
		{`regexp:^main-(\d+)$`, "main-9", "main-" + huge + "0 main-" + huge, "main-" + huge + "0"},
		{`regexp:^main-(\d+)$`, "main-10", "main-9 main-010", ""},
		{`regexp:^main(-\d+)?$`, "main", "main main-1", "main-1"},
		{"keel:minor", "1.4.0", "1.9.0 1.10.0 1.11.0-rc.1 2.0.0 3", "1.10.0"},
		{"keel:all", "1.4.0", "1.10.0 2.0.0-rc.1 3", "2.0.0-rc.1"},
		{"keel:patch", "latest", "1.4.0 2.0.0 main", "2.0.0"},
		{"keel:force", "1.4.0", "1.3.0 1.10.0 1.9.0 main", "1.10.0"},
		{"keel:force", "1.10.0", "1.9.0 1.10.0 main", ""},
		{"keel:force", "main", "dev main 1.9.0", "1.9.0"},
		{"keel:force", "main", "dev main next", ""},
		{"keel:glob:build-*", "build-8", "build-9 build-10 main", "build-10"},
		{"keel:glob:1.*", "1.0.8", "1.0.9 1.0.12 1.0.12-rc.1", "1.0.12"},
		{`keel:regexp:^(\w+)-\d+$`, "a-3", "a-3 b-1 a-4", "b-1"},
		{`keel:regexp:^(\w+)-(?P<compare>\d+)$`, "a-3", "a-3 b-1 a-10", "a-10"},
		{`keel:regexp:^(\w+)-(?P<compare>\d+)$`, "a-3", "a-3 b-1", ""},
	} {
		if got := versions.HighestOf(mustParse(t, c.policy), c.present, strings.Fields(c.tags)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestATextThatIsNoPolicyIsRefusedWithItsFault(t *testing.T) {
	for want, texts := range map[string][]string{
		"is not semver:RANGE":       {"", "^1.4", "semver", "semver: ", "regex:a", "minor", ":"},
		"has no range":              {"semver:latest", "semver:^", "semver:1.2.3.4", "semver:^1 ||", "semver:>=" + huge, "semver:1..2"},
		"has no glob":               {"glob:[", "glob:a*[b", `glob:a\`, "keel:glob:", "keel:glob:a:b", "keel:glob:\xff"},
		"no tag can match":          {"glob:shop/web:main-*", "glob:main-* dev-*"},
		"has no regular expression": {"regexp:(", "regexp:(?=a)", "regexp:(a{1000}){1000}", "keel:regexp:["},
		"is longer than 256":        {"glob:" + strings.Repeat("a", 252), "keel:glob:" + strings.Repeat("a", 252)},
		"none of Keel's":            {"keel:", "keel:Minor", "keel:never"},
	} {
		for _, text := range texts {
			if _, err := versions.ParseAny(text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", text, err, want)
			}
		}
	}
	if _, err := versions.Parse("keel:minor"); err == nil {
		t.Error("a user can write one of Keel's policies")
	}
	if got := mustParse(t, " SemVer : ^1.4 ").String(); got != "semver:^1.4" {
		t.Errorf("got %q", got)
	}
}
