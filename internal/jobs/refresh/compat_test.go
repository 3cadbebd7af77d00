package refresh_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestReloadersAnnotationsInItsOrder(t *testing.T) {
	const (
		named, exclude = "configmap.R/reload=", "configmaps.exclude.R/reload="
		all            = "settings password"
	)
	// The pods read settings and password, and not extra. A row's marks are annotations on all three sources.
	// If a row's workload begins with "ruled", a rule opts it in, as --auto-reload-all would.
	for _, c := range []struct{ workload, template, marks, want string }{
		{"ruled secret.R/reload=other", "", "", all},
		{"ruled configmap.R/auto=false", "", "", "password"},
		{"ruled secret.R/auto=true configmap.R/auto=false", "", "", "password"},
		{"ruled R/auto=false", "", "", ""},
		{"ruled", "", "R/ignore=true", ""},
		{"R/auto=true", "", "", all},
		{"R/auto=T", "", "", all},
		{"R/auto=yes", "", "", ""},
		{"", "R/auto=true", "", all},
		{"secret.R/auto=true", "", "", "password"},
		{"R/auto=false configmap.R/auto=true", "", "", "settings"},
		{named + "extra,_sett.*", "", "", "settings extra"},
		{named + "sett", "", "", ""},
		{named + "sett|tra", "", "", "settings extra"},
		{named + "settings_extra", "", "", ""},
		{"R/auto=true " + exclude + "settings_extra", "", "", all},
		{named + "password", "", "", ""},
		{"R/auto=false " + named + "extra", "", "", "extra"},
		{"R/search=true", "", "", ""},
		{"R/search=true", "", "R/match=true", all},
		{"", "", "R/match=true", ""},
		{"R/auto=true R/search=true", "", "", all},
		{"R/auto=true " + named + "extra", "", "R/ignore=true", ""},
		{"R/auto=true " + named + "extra " + exclude + "settings,extra", "", "", "password"},
		{"R/auto=true " + exclude + "sett.*", "", "", all},
		{"R/auto=true", exclude + "settings", "", all},
		{"R/auto=false", "R/auto=true", "", ""},
		{named + "extra", "R/auto=true", "", "password extra"},
		{"R/auto=true sexton.dev/reload=false", "", "", ""},
		{"R/search=true sexton.dev/reload=true " + exclude + "settings", "", "", "password"},
		{"R/auto=true R/rollout-strategy=restart", "", "", all},
		{"R/auto=true secretproviderclass.R/auto=true", "", "", ""},
		{"R/auto=true " + named + "(", "", "", ""},
	} {
		a := reader(c.workload, func(spec *pb.Workload) { spec.TemplateAnnotations = pairs(c.template) })
		w := newWorld(t, a)
		if strings.HasPrefix(c.workload, "ruled") {
			w.setRule(`{"triggers": ["config"]}`)
		}
		var reloaded []string
		for _, name := range []string{settings, password, "ConfigMap shop/extra"} {
			source, before := w.source(name, "1", c.marks), len(w.effects)
			w.edit(source, "2")
			w.pass(time.Hour)
			if len(w.effects) > before {
				reloaded = append(reloaded, source.GetRef().GetName())
			}
		}
		if got := strings.Join(reloaded, " "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestReloadersPausePeriodDelaysTheRolloutFromTheFirstChange(t *testing.T) {
	a := reader("R/auto=true deployment.R/pause-period=60s")
	w := newWorld(t, a)
	source := w.source(settings, "1", "")
	w.edit(source, "2")
	w.pass(50 * time.Second)
	w.edit(source, "3")
	w.pass(9 * time.Second)
	w.expect(a, "", "waiting Debounce")
	w.pass(time.Second)
	w.expect(a, "rollout", "done Refreshed")
}

func TestKeelsAnnotationsAreHonouredOrReportedOnce(t *testing.T) {
	const force = "keel.sh/policy=force keel.sh/matchTag=true "
	asInit := func(spec *pb.Workload) { spec.Containers[0].Init = true }
	// A rule would refresh them all with evictions, so that it shows what is left alone.
	for _, c := range []struct {
		annotations, labels string
		edit                func(*pb.Workload)
		actions, reported   string
	}{
		{force, "", nil, "rollout", ""},
		{"", force, nil, "rollout", ""},
		{"keel.observer/policy=force keel.sh/match-tag=true", "", nil, "rollout", ""},
		{force + "keel.sh/digest=x keel.sh/approvals=0", "keel.sh/policy=major", nil, "rollout", ""},
		{force + "keel.sh/notify=ops", "", nil, "rollout", ""},
		{force + "keel.sh/releaseNotes=x", "", nil, "rollout", "keel.sh/releaseNotes"},
		{"keel.sh/policy=never", "", nil, "", ""},
		{"keel.sh/approvals=1", "", nil, "evict evict", ""},
		{"keel.sh/policy=newest", force, nil, "", "keel.sh/policy"},
		{"keel.sh/policy=minor keel.sh/approvals=1", "", nil, "", "keel.sh/approvals"},
		{"keel.sh/policy=force", "keel.sh/matchTag=true", nil, "rollout", ""},
		{force, "keel.sh/approvals=2", nil, "", "keel.sh/approvals"},
		{force + "keel.sh/new=1", "", nil, "", "keel.sh/new"},
		{force + "keel.sh/trigger=poll keel.sh/pollSchedule=0_0_3_*_*_*", "", nil, "", "keel.sh/pollSchedule"},
		{force + "keel.sh/monitorContainers=ap", "", nil, "rollout", ""},
		{force + "keel.sh/monitorContainers=^db", "", nil, "", ""},
		{force, "", asInit, "", ""},
		{force + "keel.sh/initContainers=true", "", asInit, "rollout", ""},
		{force, "", onDelete, "", ""},
		{"keel.sh/policy=minor sexton.dev/refresh=rollout", "", nil, "rollout", ""},
	} {
		w := newWorld(t, &app{annotations: pairs(c.annotations), labels: pairs(c.labels), edit: c.edit})
		w.setRule(`{"strategy": "Evict"}`)
		w.pass(time.Minute)
		w.push(2, nil)
		w.pass(time.Hour)
		reports := slices.DeleteFunc(w.ledger, func(entry *pb.Entry) bool { return entry.GetReason() != ledger.Unsupported })
		isReportedRightly := len(reports) == 1 && strings.Contains(reports[0].GetMessage(), c.reported)
		if c.reported == "" {
			isReportedRightly = len(reports) == 0
		}
		if w.actions() != c.actions || !isReportedRightly {
			t.Errorf("%s, with the labels %s: got %q and %v", c.annotations, c.labels, w.actions(), reports)
		}
	}
}

// underKeel returns a Deployment that is on a tag, and has Keel's annotations.
func underKeel(annotations, tag string) *app {
	a := following("", onTag(tag))
	a.annotations = pairs("keel.sh/policy=" + annotations)
	return a
}

func TestKeelsPoliciesMoveContainersAndRefreshOnlyWhereKeelWould(t *testing.T) {
	for _, c := range []struct{ annotations, present, pushed, want, actions string }{
		{"minor", "1.4.0", "1.4.0 2.0.0 1.10.0 1.9.0 1.11.0-rc.1 1.10.0", "1.10.0", "setImage"},
		{"minor keel.sh/matchPreRelease=false", "1.4.0", "1.11.0-rc.1", "1.11.0-rc.1", "setImage"},
		{"patch", "latest", "latest main 2.0.0 2.1.0", "2.0.0", "pin setImage"},
		{"glob:build-*", "build-9", "build-9 build-10 build-8", "build-10", "setImage"},
		{"regexp:^main-", "main-9", "main-9 main-2 dev", "main-2", "pin setImage"},
		{"regexp:^main-", "dev", "dev main-2", "main-2", "setImage"},
		{"regexp:(", "dev", "dev main-2", "dev", ""},
		{"force", "1.4.0", "1.3.0 main 1.10.0 1.9.0", "1.10.0", "setImage setImage"},
		{"force keel.sh/matchTag=true", "1.4.0", "1.4.0 1.10.0", "1.4.0", "pin"},
		{"minor keel.sh/monitorContainers=^db", "1.4.0", "1.10.0", "1.4.0", ""},
		{"minor keel.sh/approvals=1", "1.4.0", "1.10.0", "1.4.0", ""},
		{"minor sexton.dev/follow=never", "1.4.0", "1.10.0", "1.4.0", ""},
	} {
		a := underKeel(c.annotations, c.present)
		w := newWorld(t, a).withLookUps()
		for i, tag := range strings.Fields(c.pushed) {
			w.release(tag, i+2, nil)
			w.pass(time.Minute)
		}
		if a.tag() != c.want || w.actions() != c.actions {
			t.Errorf("%+v: it is on %s after %q", c, a.tag(), w.actions())
		}
	}
}

func TestKeelsPollMovesAWorkloadThatIsBehind(t *testing.T) {
	for policy, want := range map[string]string{
		"patch": "1.4.1", "minor": "1.10.0", "force": "2.0.0", "glob:1.*": "1.10.0", "regexp:^1": "1.10.0",
	} {
		a := underKeel(policy+" keel.sh/trigger=poll", "1.4.0")
		w := newWorld(t).withLookUps()
		for i, tag := range []string{"1.4.0", "1.4.1", "1.10.0", "1.9.0", "2.0.0", "main"} {
			w.repositoryOf(web + ":" + tag).registry = digest(i + 1)
		}
		w.add(a)
		for range 3 {
			w.pollTwice()
			w.pass(time.Minute)
		}
		if a.tag() != want || w.actions() != "setImage" {
			t.Errorf("under %s it is on %s after %q, want %s", policy, a.tag(), w.actions(), want)
		}
	}
}
