package policy_test

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

type marks = map[string]string

// noon is on a Friday.
var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func mode(value string) marks   { return marks{annotation.Mode: value} }
func window(value string) marks { return marks{annotation.Window: value} }

func webWith(annotations marks) *pb.Object {
	return &pb.Object{Ref: &pb.Ref{Kind: "Deployment", Namespace: "a", Name: "web"}, Annotations: annotations}
}

func describe(verdict *ledger.Verdict) string {
	if verdict == nil {
		return "free"
	}
	return verdict.Result + " " + verdict.Reason + ": " + verdict.Message
}

func TestMarksOnlyTighten(t *testing.T) {
	const unreadable = "held InvalidAnnotation: Deployment a/web is "
	for _, c := range []struct {
		rule                             string
		namespace, own, labels, template marks
		want                             string
	}{
		{own: mode("Enforce"), want: "free"},
		{own: mode(""), namespace: window(" "), want: "free"},
		{own: mode(" approve\n"), want: "held AwaitingApproval: Deployment a/web is annotated sexton.dev/mode=Approve"},
		{template: mode("DryRun"), want: "dryRun DryRun: the pod template of Deployment a/web is annotated"},
		{own: mode("Enforce"), rule: `"mode": "Approve"`, want: "is in Approve mode"},
		{own: mode("Approve"), rule: `"mode": "DryRun"`, want: "is in DryRun mode"},
		{own: mode("Enforce"), namespace: mode("Approve"), want: "Namespace a is annotated sexton.dev/mode=Approve"},
		{own: mode("Approve"), namespace: mode("DryRun"), want: "dryRun DryRun: Namespace a"},
		{own: mode("Enforce"), labels: mode("DryRun"), want: "is labelled sexton.dev/mode=DryRun"},
		{own: mode("DryRun"), labels: mode("Enforce"), want: "is annotated sexton.dev/mode=DryRun"},
		{own: mode(annotation.Both("Enforce", "DryRun")), want: "dryRun DryRun"},
		{own: mode("Dry-Run"), want: unreadable + `annotated sexton.dev/mode="Dry-Run", which cannot be read: write Approve or DryRun`},
		{labels: mode(""), want: unreadable + "labelled"},
		{labels: mode("blue"), rule: `"selector": {"matchLabels": {"sexton.dev/mode": "blue"}}`, want: "free"},
		{own: marks{"sexton.dev/Mode": "true"}, want: unreadable + "annotated sexton.dev/Mode, which Sexton does not know (did you"},
		{own: marks{"sexton.dev/windows": "true"}, want: unreadable},
		{own: marks{"sexton.dev/windows": "false"}, want: "free"},

		{own: window("0 11 * * * 2h"), want: "free"},
		{own: window("0  13 * * MON-FRI\t1h Europe/Berlin\r\n"), want: "free"},
		{own: window("@daily 1d"), want: "free"},
		{own: window("0 3 * * MON-FRI 2h Europe/Berlin"), want: "Deployment a/web (sexton.dev/window) opens at 2027-01-04T03:00:00+01:00"},
		{own: window("* * * * * 1h"), rule: `"window": {"cron": "0 3 * * *", "duration": "1h"}`, want: "opens at 2027-01-02T03:00:00Z"},
		{own: window("0 3 * * * 2h"), namespace: window("0 4 * * SUN 1h"), want: "opens at 2027-01-03T04:00:00Z"},
		{own: window("0 3 * * * 1h"), namespace: window("0 4 * * * 1h"), want: "held OutsideWindow: the windows of Deployment a/web"},
		{own: window("0 3 * * *"), want: "cannot be read: write five fields of cron, a duration and a zone"},
		{own: window("0 3 * * * 2h UTC more"), want: unreadable},
		{own: window("0 3 30 2 * 2h"), want: "cannot be read: cron: it names no time that exists"},
		{own: window("0 3 * * * 0s"), want: "cannot be read: duration: must be longer than zero"},
		{own: window("0 3 * * * 2h Local"), want: "cannot be read: timeZone:"},
		{own: window("@every 1m"), want: unreadable},
		{own: window("TZ=UTC 3 * * * 2h"), want: unreadable},
		{labels: window("nightly"), want: unreadable + "labelled"},
	} {
		rule := refresh.Compile(&pb.Object{Detail: &pb.Object_Rule{Rule: &pb.Rule{SpecJson: "{" + c.rule + "}"}}})
		under := []*rules.Common{&rule.Common}
		object := webWith(c.own)
		object.Labels, object.Detail = c.labels, &pb.Object_Workload{Workload: &pb.Workload{TemplateAnnotations: c.template}}
		namespace := &pb.Object{Ref: &pb.Ref{Kind: "Namespace", Name: "a"}, Annotations: c.namespace}
		place := policy.Surroundings{Namespace: namespace, Now: noon}.Around(object)
		if got := describe(cmp.Or(place.Hold(under), place.NeedsApproval(under))); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
		if hold := place.HoldOn(under, true, true); hold != nil {
			t.Errorf("%+v: an undo is held: %v", c, hold)
		}
		isDry := strings.Contains(c.want, "DryRun") || len(c.labels)+len(c.own) > 0 && strings.HasPrefix(c.want, unreadable)
		if hold := place.HoldOn(under, false, true); hold != nil && !isDry {
			t.Errorf("%+v: a rollback is held: %v", c, hold)
		}
	}
}

func TestWhatGoesAlongWithATargetHasItsSay(t *testing.T) {
	for _, c := range []struct {
		target, content marks
		want            string
	}{
		{nil, mode("Enforce"), "free"},
		{nil, mode("Approve"), "AwaitingApproval"},
		{mode("Approve"), mode("Approve"), "free"},
		{mode("Approve"), mode("DryRun"), "DryRun"},
		{nil, window("0 11 * * * 2h"), "free"},
		{nil, window("0 3 * * * 2h"), "OutsideWindow"},
	} {
		if got := describe(policy.TightenedContent(nil, webWith(c.target), webWith(c.content), noon)); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
