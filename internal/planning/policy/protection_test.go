package policy_test

import (
	"cmp"
	"testing"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestNoRuleDeletesANamespaceThatKubernetesKeeps(t *testing.T) {
	for ref, want := range map[*pb.Ref]string{
		{ApiVersion: "v1", Kind: "Namespace", Name: "default"}:                 ledger.ProtectedNamespace,
		{ApiVersion: "v1", Kind: "Namespace", Name: "kube-system"}:             ledger.ProtectedNamespace,
		{ApiVersion: "v1", Kind: "Namespace", Name: "kube-public"}:             ledger.ProtectedNamespace,
		{ApiVersion: "v1", Kind: "Namespace", Name: "defaults"}:                "",
		{ApiVersion: "example.com/v1", Kind: "Namespace", Name: "default"}:     "",
		{ApiVersion: "v1", Kind: "ConfigMap", Name: "default", Namespace: "a"}: "",
	} {
		object := &pb.Object{Ref: ref}
		for way, verdict := range map[string]*ledger.Verdict{
			"under a brake":     policy.Kept(jobtest.New(t).View(), policy.Surroundings{}, nil, object),
			"from an inventory": policy.Surroundings{}.DeleteProtection(nil, object),
		} {
			if got := cmp.Or(verdict, &ledger.Verdict{}).Reason; got != want {
				t.Errorf("%s, %s: got %q", ledger.Describe(ref), way, got)
			}
		}
	}
}

func TestWhichMarksKeepOnANamespaceATemplateAndContents(t *testing.T) {
	type set = map[string]string
	applied := jobs.All.NewRuleSet()
	applied.Put(&pb.Object{
		Ref: &pb.Ref{ApiVersion: "sexton.dev/v1alpha1", Kind: expiry.RuleKind, Name: "rule", Uid: "rule"},
		Detail: &pb.Object_Rule{Rule: &pb.Rule{SpecJson: `{"mode": "Enforce", "brake": {"deletes": 1, "per": "1h"},
			"kinds": [{"apiVersion": "v1", "kind": "ConfigMap"}], "selector": {"matchLabels": {"sexton.dev/protection-tier": "low"}}}`}},
	})
	under := applied.All()
	for _, c := range []struct {
		annotations, labels set
		want                string
	}{
		{set{annotation.TTL: "forver"}, nil, ledger.InvalidAnnotation},
		{nil, set{annotation.TTL: "forver"}, ledger.InvalidAnnotation},
		{set{annotation.Expires: "next year"}, nil, ledger.InvalidAnnotation},
		{set{annotation.TTL: "1h", annotation.Expires: "2020-01-01"}, nil, ""},
		{nil, set{"sexton.dev/enabled": "true", "sexton.dev/product": "shop"}, ""},
		{nil, set{"sexton.dev/protection-tier": "low"}, ""},
		{nil, set{"sexton.dev/protection": "on"}, ledger.InvalidAnnotation},
		{nil, set{"sexton.dev/do-not-touch": "true"}, ledger.InvalidAnnotation},
		{nil, set{"sexton.dev": "protect"}, ledger.InvalidAnnotation},
		{set{"sexton.dev": "true"}, nil, ledger.InvalidAnnotation},
		{set{"protect.sexton.dev": "true"}, nil, ledger.InvalidAnnotation},
	} {
		marked := &pb.Object{Annotations: c.annotations, Labels: c.labels}
		template := &pb.Workload{TemplateAnnotations: c.annotations, TemplateLabels: c.labels}
		for place, verdict := range map[string]*ledger.Verdict{
			"a namespace": policy.Surroundings{Namespace: marked}.Protection(under, &pb.Object{}),
			"a template":  policy.Surroundings{}.Protection(under, &pb.Object{Detail: &pb.Object_Workload{Workload: template}}),
			"contents":    policy.AsksToOutlast(under, true, marked),
		} {
			if got := cmp.Or(verdict, &ledger.Verdict{}).Reason; got != c.want {
				t.Errorf("%+v on %s: got %q", c, place, got)
			}
		}
	}
}
