package facts_test

import (
	"strings"
	"testing"

	"github.com/gobwas/glob"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/usage"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestANameIsMentionedOnlyAsAWholeWordWhereItCounts(t *testing.T) {
	const (
		widget    = "apiVersion: example.com/v1, kind: Widget, "
		inA       = "metadata: {namespace: a, name: w}, "
		job       = "apiVersion: batch/v1, kind: Job, " + inA
		ofAccount = "metadata: {namespace: a, annotations: {kubernetes.io/service-account.name: my-name}}"
		ownedBy   = "metadata: {namespace: a, name: w, ownerReferences: [{apiVersion: v1, kind: Secret, name: my-name, uid: u}]}, "
	)
	for _, test := range []struct {
		target, object string
		want           bool
	}{
		{"Secret", widget + inA + "spec: {tls: [{secretName: my-name}]}", true},
		{"Secret", widget + inA + "spec: {ref: a/my-name}", true},
		{"Secret", widget + inA + `spec: {values: "auth:\n  existingSecret: 'my-name'\n"}`, true},
		{"Secret", widget + inA + "spec: {mounts: {my-name: /etc}}", true},
		{"Secret", widget + inA + "configFrom: {secret: my-name}", true},
		{"Secret", widget + ownedBy + "spec: {}", true},
		{"Secret", widget + strings.Replace(ownedBy, "v1, kind: Secret", "a/v1, kind: Pool", 1) + "secretRef: my-name", true},
		{"Secret", "apiVersion: v1, kind: Service, metadata: {namespace: a, annotations: {a/tls-secret: my-name}}", true},
		{"Secret", job + "spec: {template: {spec: {containers: [{lifecycle: {preStop: {exec: {command: [my-name]}}}}]}}}", true},
		{"Secret", "apiVersion: apps/v1, kind: ControllerRevision, " + inA +
			"data: {spec: {template: {spec: {containers: [{args: [my-name]}]}}}}", true},
		{"Secret", "apiVersion: v1, kind: PersistentVolumeClaim, " + ownedBy, true},
		{"Secret", "apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, " + ownedBy, true},
		{"Secret", "apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: a, annotations: {a/secret: my-name}}", true},
		{"Secret", widget + "metadata: {namespace: a, annotations: {a/secret: my-name}}, spec: {}", true},
		{"Secret", job + "spec: {template: {spec: {volumes: [{csi: {volumeAttributes: {secretName: my-name}}}]}}}", true},
		{"ServiceAccount", job + "spec: {template: {spec: {containers: [{args: [--account=my-name]}]}}}", true},
		{"ServiceAccount", "apiVersion: v1, kind: Secret, " + ofAccount, true},
		{"Secret", widget + "metadata: {name: cluster-scoped}, spec: {secret: my-name}", true},
		{"Service", widget + inA + "spec: {url: 'http://my-name.a.svc:80/'}", true},
		{"Secret", "apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, " + inA + "spec: {name: my-name}", true},
		{"Secret", "apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: a, annotations: {a/auth: my-name}}", true},
		{"Secret", "apiVersion: v1, kind: PersistentVolume, spec: {csi: {nodeStageSecretRef: {name: my-name}}}", true},
		{"Secret", "apiVersion: storage.k8s.io/v1, kind: StorageClass, parameters: {csi.storage.k8s.io/secret-name: my-name}", true},
		{"ConfigMap", "apiVersion: rbac.authorization.k8s.io/v1, kind: Role, " + inA + "rules: [{resourceNames: [my-name]}]", true},
		{"ConfigMap", job + "spec: {template: {spec: {containers: [{args: ['--cm=$(NS)/my-name']}]}}}", true},
		{"ConfigMap", job + "spec: {template: {metadata: {annotations: {configmap.reloader.stakater.com/reload: 'a,my-name'}}}}", true},

		{"Secret", widget + inA + "spec: {a: my-name-2, b: not-my-name, c: my-name.crt, d: my-name_x, e: MY-NAME}", false},
		{"Secret", widget + "metadata: {namespace: b, name: w}, spec: {secret: my-name}", false},
		{"Secret", widget + "metadata: {namespace: a, name: my-name}, spec: {}, status: {secret: my-name}", false},
		{"Secret", "apiVersion: v1, kind: ConfigMap, " + inA + "data: {secret: my-name}", false},
		{"Secret", widget + ownedBy + "report: {about: my-name}", false},
		{"Secret", "apiVersion: sexton.dev/v1alpha1, kind: CleanupRule, spec: {namespaces: [my-name]}", false},
		{"Secret", "apiVersion: v1, kind: PersistentVolume, spec: {claimRef: {name: my-name}}", false},
		{"Secret", "apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, " + inA + "spec: {name: my-name}", false},
		{"ConfigMap", job + "spec: {template: {spec: {containers: [{name: my-name}]}}}", false},
	} {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("{"+test.object+"}"), &object.Object); err != nil {
			t.Fatal(err)
		}
		search := usage.Search{Of: usage.UsableOf(test.target), Groups: usage.Groups{glob.MustCompile("*")}}
		words := usage.Words{}
		if from, isSearched := search.Mentioner(kinds.Kind{APIVersion: object.GetAPIVersion(), Name: object.GetKind()}); isSearched {
			if err := facts.AddWords(words, from, object); err != nil {
				t.Fatal(err)
			}
		}
		target := &pb.Ref{ApiVersion: "v1", Kind: test.target, Namespace: "a", Name: "my-name"}
		found := usage.Mentions{Found: []usage.Words{words}}
		if got := found.Of(target) != nil || found.DependentOf(target) != nil; got != test.want {
			t.Errorf("{%s} mentions a %s: %t", test.object, test.target, got)
		}
	}
}
