package facts_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/sourcekeys"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func podSpec(t *testing.T, members string) (spec corev1.PodSpec) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{"+members+"}"), &spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

// watched returns a fact as the watcher makes it.
func watched(t *testing.T, kind string, object runtime.Object, secrets *facts.Hasher) *pb.Object {
	t.Helper()
	fact, err := facts.Lens{Kind: kinds.Known(kind)}.Fact(object)
	if err != nil {
		t.Fatal(err)
	}
	facts.NoteSourceUses(fact, object, secrets)
	return fact
}

func deploymentOf(spec corev1.PodSpec) *appsv1.Deployment {
	return &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{Spec: spec}}}
}

func hashed(t *testing.T, hasher *facts.Hasher, name, members string) *pb.Object {
	t.Helper()
	object := &unstructured.Unstructured{Object: jobtest.Decode(t, "{metadata: {name: "+name+"}, "+members+"}")}
	fact, err := facts.Lens{Hasher: hasher}.Fact(object)
	if err != nil {
		t.Fatal(err)
	}
	return fact
}

func TestWhichKeysAPodReads(t *testing.T) {
	const (
		plain     = "volumes: [{name: v, configMap: {name: c}}], "
		items     = "items: [{key: a, path: conf/a}, {key: b, path: ./conf/b}, {key: c, path: config}]"
		picked    = "volumes: [{name: v, configMap: {name: c, " + items + "}}], "
		projected = "volumes: [{name: v, projected: {sources: [{downwardAPI: {}}, {configMap: {name: c, " + items + "}}]}}], "
		variable  = "env: [{name: A, value: x}, {name: B, valueFrom: {configMapKeyRef: {name: c, key: z}}}]"
	)
	mount := func(more string) string {
		return "containers: [{volumeMounts: [{name: claim}, {name: v, " + more + "}]}]"
	}
	for _, c := range []struct{ spec, want string }{
		{"containers: [{" + variable + "}]", "z"},
		{"initContainers: [{" + variable + "}]", "z"},
		{"containers: [{" + variable + "}, {envFrom: [{configMapRef: {name: c}}]}]", "all"},
		{plain + mount(""), "all"},
		{plain + "initContainers: [{volumeMounts: [{name: v}]}]", "all"},
		{plain + mount("subPath: a"), "a"},
		{plain + mount("subPath: ./a/"), "a"},
		{plain + mount("subPath: ."), "all"},
		{plain + mount("subPath: ..data/a"), "all"},
		{plain + mount("subPathExpr: $(A)"), "all"},
		{plain + mount("subPath: a}, {name: v, subPath: b"), "a b"},
		{plain + mount("subPath: a}, {name: v"), "all"},
		{plain + "containers: [{}]", "unmounted"},
		{plain + "containers: [{" + variable + "}]", "z"},
		{picked + "containers: [{}]", "unmounted"},
		{picked + mount(""), "a b c"},
		{picked + mount("subPathExpr: $(A)"), "a b c"},
		{picked + mount("subPath: conf"), "a b"},
		{picked + mount("subPath: conf/b"), "b"},
		{picked + mount("subPath: a"), ""},
		{projected + mount(""), "a b c"},
		{projected + mount("subPath: config"), "c"},
		{projected + "containers: [{}]", "unmounted"},
		{"volumes: [{name: v, projected: {sources: [{configMap: {name: c}}]}}], " + mount("subPath: a"), "a"},
		{"volumes: [{name: u, configMap: {name: c}}, {name: v, configMap: {name: c}}], " + mount(""), "all"},
	} {
		spec := podSpec(t, c.spec)
		uses := watched(t, kinds.Deployment, deploymentOf(spec), nil).GetWorkload().GetSourceUses()
		got := "all"
		for _, use := range uses.GetUses() {
			got = strings.Join(use.GetNames(), " ")
			if use.GetUnmounted() {
				got += "unmounted"
			}
		}
		ofPod := watched(t, kinds.Pod, &corev1.Pod{Spec: spec}, nil).GetPod().GetSourceUses()
		if got != c.want || !proto.Equal(uses, ofPod) {
			t.Errorf("%s: got %q, want %q; a pod has %v", c.spec, got, c.want, ofPod)
		}
	}
}

func TestASecretsKeysGoByKeyedHashesOnly(t *testing.T) {
	const data = "data: {apitoken: aHVudGVy, keystore: aHVudGVy, unread: aHVudGVy}"
	deployment := deploymentOf(podSpec(t, `volumes: [{name: v, secret: {secretName: s}}],
		containers: [{env: [{valueFrom: {secretKeyRef: {name: s, key: apitoken}}}], volumeMounts: [{name: v, subPath: keystore}]}]`))
	hasher := &facts.Hasher{Key: []byte("one")}
	secret, workload := hashed(t, hasher, "s", data), watched(t, kinds.Deployment, deployment, hasher)
	hashes, uses := secret.GetContents().GetByKey(), workload.GetWorkload().GetSourceUses()
	used := uses.GetUses()[0].GetKeys()
	isMissing := func(key uint64) bool { return sourcekeys.Value(hashes, key) == 0 }
	if len(used) != 2 || slices.ContainsFunc(used, isMissing) || uses.GetKeyId() != secret.GetContents().GetKeyId() {
		t.Errorf("%v does not fit %v", uses, secret)
	}
	for _, fact := range []*pb.Object{secret, workload} {
		encoded, _ := proto.Marshal(fact)
		for _, text := range []string{"apitoken", "keystore", "unread", "aHVudGVy"} {
			if bytes.Contains(encoded, []byte(text)) {
				t.Errorf("%v has %s", fact, text)
			}
		}
	}
	var all []uint64
	for _, fact := range []*pb.Object{
		secret, hashed(t, hasher, "twin", data),
		hashed(t, &facts.Hasher{Key: []byte("two")}, "s", data), hashed(t, &facts.Hasher{}, "s", data),
	} {
		all = slices.Concat(all, fact.GetContents().GetByKey().GetKeys(), fact.GetContents().GetByKey().GetValues())
	}
	slices.Sort(all)
	if len(slices.Compact(all)) != 24 {
		t.Error("a hash shows that two names or values are equal")
	}
	if unwatched := watched(t, kinds.Deployment, deployment, nil).GetWorkload().GetSourceUses(); unwatched != nil {
		t.Errorf("without a hash key, the workload has %v", unwatched)
	}
}

func TestEachKeyHasAHashUpToTheLimit(t *testing.T) {
	for keys, want := range map[int]int{1: 1, sourcekeys.MaxKeys: sourcekeys.MaxKeys, sourcekeys.MaxKeys + 1: 0, 10_000: 0} {
		var data strings.Builder
		for i := range keys - 1 {
			fmt.Fprintf(&data, "key%d: value, ", i)
		}
		fact := hashed(t, &facts.Hasher{}, "c", "binaryData: {binary: AA==}, data: {"+data.String()+"}")
		if got := len(fact.GetContents().GetByKey().GetKeys()); got != want || proto.Size(fact) > 100+16*want {
			t.Errorf("of %d keys, %d are hashed, in %d bytes", keys, got, proto.Size(fact))
		}
	}
}

func TestAWorkloadWithVeryManyKeysStaysSmallAndIsNotProtected(t *testing.T) {
	container := corev1.Container{}
	for i := range 600 * 20 {
		selector := &corev1.ConfigMapKeySelector{Key: fmt.Sprintf("%0250d", i)}
		selector.Name = fmt.Sprint("source", i/20)
		container.Env = append(container.Env, corev1.EnvVar{ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: selector}})
	}
	fact := watched(t, kinds.Deployment, deploymentOf(corev1.PodSpec{Containers: []corev1.Container{container}}), nil)
	uses := fact.GetWorkload().GetSourceUses()
	if len(uses.GetUses()) != sourcekeys.MaxUsed/20 || proto.Size(uses) > 20<<10 || policy.Protected(fact) != nil {
		t.Errorf("%d sources have their keys told apart, in %d bytes", len(uses.GetUses()), proto.Size(uses))
	}
}

func TestReloadersMarkOfAPauseIsKeptOnlyWhileTheDeploymentIsPaused(t *testing.T) {
	for _, paused := range []bool{true, false} {
		deployment := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Paused: paused}}
		deployment.Annotations = map[string]string{compat.ReloaderPausedAt: "2026-01-01T00:00:00Z"}
		if fact := watched(t, kinds.Deployment, deployment, nil); (fact.GetAnnotations()[compat.ReloaderPausedAt] != "") != paused {
			t.Errorf("got %v", fact)
		}
	}
}
