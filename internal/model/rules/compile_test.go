package rules_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func compile(spec string) *refresh.Rule {
	ref := &pb.Ref{Kind: refresh.RuleKind, Name: "r"}
	return refresh.Compile(&pb.Object{Ref: ref, Detail: &pb.Object_Rule{Rule: &pb.Rule{SpecJson: spec}}})
}

func TestARuleWouldCoverWhatItsGlobsName(t *testing.T) {
	for _, row := range []struct {
		globs, team string
		want        bool
	}{
		{``, "shop-*", true}, {`"shop-pr-*"`, "shop-*", true}, {`"*-pr"`, "shop-*", true}, {`"{shop,bank}"`, "shop", true},
		{`"[!s]*"`, "bank", true}, {`"[!s]*"`, "shop", false}, {`"[!s]*"`, "shop-*", false}, {`"bank-*"`, "shop-*", false},
	} {
		if got := compile(`{"namespaces": [` + row.globs + `]}`).WouldCover([]string{row.team}); got != row.want {
			t.Errorf("[%s] would cover %s: %v", row.globs, row.team, got)
		}
	}
}

func TestImageGlobsCrossSlashesAndMayLeaveOutTheTag(t *testing.T) {
	const tag = "registry.example.com/shop/web:dev"
	for glob, want := range map[string]bool{
		"*": true, "registry.example.com/*": true, "*:dev": true, "registry.example.com/shop/web": true, "*/web:{dev,qa}": true,
		"*:prod": false, "reg*": true, "localhost/*": false, "host:5000/*": false,
		"registry.example.com/shop": false, "registry-example.com/*": false,
	} {
		if got := compile(`{"images": ["` + glob + `"]}`).MatchesImage(tag); got != want {
			t.Errorf("%s matches: %v", glob, got)
		}
	}
}

func TestDurationsTakeDaysAndWeeks(t *testing.T) {
	rule := compile(`{"debounce": "1.5s", "cooldown": "1w2d", "timeout": "1h30m"}`)
	if rule.Problem != "" || rule.Debounce != 1500*time.Millisecond || rule.Cooldown != 9*24*time.Hour || rule.Timeout != 90*time.Minute {
		t.Errorf("got %+v", rule)
	}
	if rule := compile(`{"debounce": "0"}`); rule.Problem != "" || rule.Debounce != 0 {
		t.Errorf("got %+v", rule)
	}
}

func TestABrokenRuleNamesTheFieldAndOneFromALaterReleaseIsSuspended(t *testing.T) {
	for spec, want := range map[string]struct {
		problem   string
		suspended bool
	}{
		`{"images": ["["]}`: {"spec.images", false},
		`{"namespaceSelector": {"matchLabels": {"": ""}}}`: {"spec.namespaceSelector", false},
		`{"aliases": {"https://mirror": "ghcr.io"}}`:       {"spec.aliases", false},
		`{"images": ["nginx"]}`:                            {"write docker.io/library/nginx", false},
		`{"images": ["nginx:*"]}`:                          {"write docker.io/library/nginx:*", false},
		`{"images": ["shop/*"]}`:                           {"write docker.io/shop/*", false},
		`{"images": ["ghcr.io"]}`:                          {"write ghcr.io/*", false},
		`{"images": ["https://ghcr.io/*"]}`:                {"no scheme", false},
		`{"namespaces": ["a,b"]}`:                          {"its own list item", false},
		`{"namespaces": ["!kube-*"]}`:                      {"cannot exclude", false},
		`{"cooldown": "999999w"}`:                          {"spec.cooldown", false},
		`{"season": "spring"}`:                             {`"season"`, true},
		`{"mode": "Ponder"}`:                               {`"Ponder"`, true},
		`{"triggers": ["moon"]}`:                           {`"moon"`, true},
	} {
		if rule := compile(spec); !strings.Contains(rule.Problem, want.problem) || rule.Suspend != want.suspended {
			t.Errorf("%s: problem %q, suspended %v", spec, rule.Problem, rule.Suspend)
		}
	}
}

func TestAliasesRenameWholeComponentsBothWays(t *testing.T) {
	const spec = `{"aliases": {"mirror.test/gh/": "ghcr.io", "mirror.test": "docker.io", "mirror.test/one": "quay.io/org/one"}}`
	aliases := compile(spec).Aliases
	for tag, want := range map[string][]string{
		"mirror.test/gh/org/app:dev":   {"ghcr.io/org/app:dev", "mirror.test/gh/org/app:dev"},
		"ghcr.io/org/app:dev":          {"ghcr.io/org/app:dev", "mirror.test/gh/org/app:dev"},
		"mirror.test/ghost/app:dev":    {"docker.io/ghost/app:dev", "mirror.test/ghost/app:dev"},
		"docker.io/library/nginx:1":    {"docker.io/library/nginx:1", "mirror.test/library/nginx:1", "mirror.test/nginx:1"},
		"mirror.test/one:dev":          {"quay.io/org/one:dev", "mirror.test/one:dev"},
		"ghcr.io.example.com/a/b:dev":  {"ghcr.io.example.com/a/b:dev"},
		"mirror.test:5000/org/app:dev": {"mirror.test:5000/org/app:dev"},
	} {
		if got := refresh.Spellings(aliases, tag); !slices.Equal(got, want) {
			t.Errorf("%s is also %q, want %q", tag, got, want)
		}
	}
}
