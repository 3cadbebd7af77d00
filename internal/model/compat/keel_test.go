package compat_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/compat"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// keelMarks reads pairs such as policy=minor.
func keelMarks(text string) map[string]string {
	marks := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		marks["keel.sh/"+key] = value
	}
	return marks
}

func TestWhatEachOfKeelsPoliciesFollowsAndRefreshes(t *testing.T) {
	const all = "latest 1.4.0 main-1"
	for _, c := range []struct{ annotations, labels, follow, refreshed string }{
		{"policy=force matchTag=true", "", "", all},
		{"policy=force", "matchTag=true", "keel:force", all},
		{"policy=force match-tag=true matchTag=True", "", "keel:force", all},
		{"policy=minor matchTag=true matchPreRelease=true", "policy=major", "keel:minor", "latest"},
		{"", "policy=patch matchPreRelease=no", "keel:patch,matchPreRelease=false", "latest"},
		{"matchPreRelease=false", "policy=all", "keel:all", "latest"},
		{"policy=glob:main-* matchPreRelease=false", "", "keel:glob:main-*", ""},
		{"policy=regexp:^main", "", "keel:regexp:^main", "main-1"},
		{"policy=regexp:(", "", "keel:regexp:(", ""},
		{"policy=never", "", "", ""},
		{"policy=Minor", "", "", ""},
		{"policy=force approvals=1", "", "", ""},
		{"policy=minor trigger=poll pollSchedule=@daily", "", "", ""},
	} {
		terms := compat.ReadKeel(keelMarks(c.labels), keelMarks(c.annotations))
		var refreshed []string
		for tag := range strings.FieldsSeq(all) {
			if terms.Refreshes("registry.example.com:5000/web:" + tag) {
				refreshed = append(refreshed, tag)
			}
		}
		if terms.Follow != c.follow || strings.Join(refreshed, " ") != c.refreshed {
			t.Errorf("%+v: it follows %q, and refreshes %v", c, terms.Follow, refreshed)
		}
	}
}

func TestKeelsOtherAnnotationsCountUnderASemverPolicy(t *testing.T) {
	terms := compat.ReadKeel(nil, keelMarks("policy=minor trigger=poll imagePullSecret=login monitorContainers=^app"))
	if terms.Poll != time.Minute || terms.PullSecret != "login" || terms.Refresh {
		t.Errorf("got %+v", terms)
	}
	for container, want := range map[*pb.Container]bool{{Name: "app"}: true, {Name: "db"}: false, {Name: "app", Init: true}: false} {
		if terms.Follows(container) != want {
			t.Errorf("that it follows %v is not %v", container, want)
		}
	}
}
