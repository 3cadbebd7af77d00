package annotation_test

import (
	"fmt"
	"testing"

	"github.com/sexton-dev/sexton/internal/model/annotation"
)

func TestWhichKeysAreTakenForSextons(t *testing.T) {
	const other, unknown = "somebody else's", "unknown"
	for want, keys := range map[string][]string{
		annotation.Protect: {
			"sexton.dev/protected", "sexton.dev/Protect", "Sexton.dev/protect", "sexton.io/protect", "sexton/protect", "sexton.dev.protect",
			"sexton-protect", "setxon.dev/protect", "sexton.dev/protection", "sexton.dev/keep", "expiry.sexton.dev/protect",
			"protect.sexton.dev", "protect.sexton.dev/enabled",
		},
		annotation.Reload:    {"sexton.dev/relaod"},
		annotation.Refresh:   {"sexton.dev/refesh"},
		annotation.Follow:    {"sexton.dev/folow", "sexton.dev/follows", "sexton.io/follow", "sexton.dev/follow-tags"},
		annotation.TTL:       {"sexton.dev/tll", "sexton.dev/TTL"},
		annotation.Expires:   {"sexton.dev/expiry", "sexton.dev/expires-at"},
		annotation.RenewedAt: {"sexton.dev/renewed"},
		annotation.Paused:    {"sexton.dev/pause"},
		annotation.Mode:      {"sexton.dev/Mode", "sexton.dev/mod", "sexton.dev/modes", "sexton.io/mode"},
		annotation.Window:    {"sexton.dev/windows", "sexton.dev/widnow"},
		annotation.Notify:    {"sexton.dev/notifications", "sexton.dev/notfy"},
		unknown: {
			"sexton.dev/node", "sexton.dev/model", "sexton.dev/code", "sexton.dev/allow", "sexton.dev/flow",
			"sexton.dev/stacks", "sexton.dev/project", "sexton.io/refreshed-for", "sexton.dev",
			"sexton.dev/product",
		},
		other: {
			annotation.Protect, annotation.Pinned, annotation.Digests, annotation.RefreshedFor, annotation.RestoredFrom,
			annotation.Follow, annotation.RolledBack, annotation.Mode, annotation.Window, annotation.Notify,
			"tekton.dev/task", "tekton.dev/ttl", "seaton.dev/team", "sexton.example.com/team", "sexton", "sexton-version", "app", "", "/",
		},
	} {
		for _, key := range keys {
			got, isUnknown := annotation.Unknown(key)
			if !isUnknown {
				got = other
			} else if got == "" {
				got = unknown
			}
			if got != want {
				t.Errorf("%q: got %s, want %s", key, got, want)
			}
		}
	}
}

func TestALabelOrAMisspeltKeyImpliesOnlyWhatKeeps(t *testing.T) {
	type set = map[string]string
	for _, c := range []struct {
		annotations, labels set
		want                string
	}{
		{nil, set{annotation.Refresh: "never", annotation.Reload: "false"}, "map[sexton.dev/refresh:never sexton.dev/reload:never]"},
		{nil, set{annotation.Refresh: "auto", annotation.Reload: "true", annotation.Poll: "1m", annotation.TTL: "1s"}, "map[]"},
		{nil, set{annotation.Follow: "never"}, "map[sexton.dev/follow:never]"},
		{set{"sexton.dev/folow": "false"}, nil, "map[sexton.dev/follow:never]"},
		{set{"sexton.dev/folow": "semver:^1"}, set{annotation.Follow: "semver"}, "map[]"},
		{nil, set{annotation.Paused: ""}, "map[sexton.dev/paused:true]"},
		{set{annotation.Paused: "true"}, set{annotation.Paused: "false"}, "map[]"},
		{set{"sexton.dev/refesh": "Never", "sexton.dev/relaod": "true"}, nil, "map[sexton.dev/refresh:never]"},
		{set{"sexton.dev/pause": "yes"}, nil, "map[sexton.dev/paused:true]"},
	} {
		if got := fmt.Sprint(annotation.Marks{Annotations: c.annotations, Labels: c.labels}.Implied()); got != c.want {
			t.Errorf("%v and the labels %v imply %s, want %s", c.annotations, c.labels, got, c.want)
		}
	}
}

func TestALabelThatWouldOptInIsReported(t *testing.T) {
	for _, key := range []string{annotation.Refresh, annotation.Reload, annotation.Follow, annotation.Poll} {
		if idle := (annotation.Marks{Labels: map[string]string{key: "true"}}).Idle(); len(idle) != 1 {
			t.Errorf("%s: got %v", key, idle)
		}
	}
}
