package e2e_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/annotation"
)

// installAdmission applies what `sexton admission` prints, and waits until the API server has loaded it.
func (s *scene) installAdmission() (manifests string) {
	s.Helper()
	manifests = s.expect(s.lab.Binary.Run(s.Context(), nil, "admission", "--kubeconfig", s.cluster.Kubeconfig), 0, "/v1beta1\n").Stdout
	s.kubectl(manifests, "apply", "-f", "-")
	s.awaitAdmission(true)
	return manifests
}

func (s *scene) awaitAdmission(inForce bool) {
	s.Helper()
	s.eventually(func() error {
		spec := s.admit("app:1@"+someDigest, corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:1"}}})
		if (spec.Containers[0].Image != "app:1") != inForce {
			return errors.New("the API server has yet to load the change of policy")
		}
		return nil
	})
}

// admit returns a pod's spec as the API server would store it under an annotation.
func (s *scene) admit(digests string, spec corev1.PodSpec) corev1.PodSpec {
	s.Helper()
	metadata := metav1.ObjectMeta{Name: "trial", Annotations: map[string]string{annotation.Digests: digests}}
	pod := &corev1.Pod{ObjectMeta: metadata, Spec: spec}
	admitted, err := s.cluster.Client.CoreV1().Pods(s.ns).Create(s.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	s.must(err)
	return admitted.Spec
}

func (s *scene) digestsOf(workload string) string {
	s.Helper()
	return s.kubectl("", "get", workload, "-o", `jsonpath={.spec.template.metadata.annotations.sexton\.dev/digests}`)
}

func trackedByFlux(meta *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) {
	meta.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/name": "apps"}
}

func TestTheAdmissionPolicyOnlyAddsDigestsAndReadsItsAnnotationAsSextonDoes(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	if manifests := s.installAdmission(); !strings.Contains(manifests, annotation.AdmissionPinPattern) {
		t.Error("the policy has another pattern than Sexton")
	}
	other := "sha512:" + strings.Repeat("0", 128)
	images := []string{"app:1", "app", "app:10", "host:5000/app:1", "app:1@" + other}
	var spec corev1.PodSpec
	for i, image := range images {
		// A list with a repeated key, which Kubernetes allows, must not keep the policy from working.
		env := []corev1.EnvVar{{Name: "TWICE"}, {Name: "TWICE"}}
		spec.InitContainers = append(spec.InitContainers, corev1.Container{Name: fmt.Sprint("init", i), Image: image})
		spec.Containers = append(spec.Containers, corev1.Container{Name: fmt.Sprint("main", i), Image: image, Env: env})
		source := corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: image}}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: fmt.Sprint("volume", i), VolumeSource: source})
	}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "empty"})
	for _, c := range []struct {
		digests string
		changed int
	}{
		{"app:1@" + someDigest, 1},
		{"app@" + someDigest + ",host:5000/app:1@" + other, 2},
		{"app:1@" + other + ",app:1@" + someDigest, 1},
		{"junk,,app:10@sha256:short,app:1@" + someDigest + ",", 1},
		{"app:1@" + other + "@" + someDigest, 0},
		{"evil.example.com/app:1@" + someDigest, 0},
		{"app:1@" + someDigest + "\n", 0},
		{" app:1@" + someDigest, 0},
		{`{"app:1": "` + someDigest + `"}`, 0},
		{"", 0},
		{strings.Repeat("x@"+someDigest+",", 3000), 0},
	} {
		pins, admitted := annotation.ParseAdmissionPins(c.digests), s.admit(c.digests, spec)
		changed := 0
		for i, image := range images {
			want := image
			if pins[image] != "" {
				want += "@" + pins[image]
				changed++
			}
			got := []string{admitted.InitContainers[i].Image, admitted.Containers[i].Image, admitted.Volumes[i].Image.Reference}
			if !slices.Equal(got, times(3, want)) {
				t.Errorf("under %.200q, %s became %q", c.digests, image, got)
			}
		}
		if changed != c.changed {
			t.Errorf("%.200q changed %d images", c.digests, changed)
		}
	}
}

func TestPinsMoveToAdmissionAndKeepAnUnapprovedBuildOut(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.rule("cooldown: 0s, triggers: [image, config]")
	s.kubectl("", "create", "configmap", "settings")
	readsSettings := func(_ *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		source := &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}}
		template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: source}}
	}
	apps := s.deployAll(rig.App{Name: "cached", Policy: cached}, rig.App{Name: "pulls", Kind: "StatefulSet", Edit: readsSettings})
	s.expectImages("deployment/cached", s.image+"@"+s.ship("v2", 0, "2 workloads ready"))
	s.cli(0, "warning … recommended: pin at admission", "doctor")

	s.installAdmission()
	s.awaitOutput("the policy is in force", "doctor")
	s.awaitOutput("pin at admission", "why", "sts/pulls", "-n", s.ns)
	// The quota is full, so it refuses the pod with which the policy is checked.
	s.kubectl("", "create", "quota", "full", "--hard", "pods=2")
	s.kubectl("", "wait", "quota/full", "--for", "jsonpath={.status.used.pods}=2")
	s.announce("v3", nil)
	s.awaitOutput("at admission", "log", "-n", s.ns)
	s.awaitBuild("v3", apps[1])
	s.kubectl("", "delete", "quota/full")
	approved := s.ship("v4", 0, "2 workloads ready")
	for _, workload := range []string{"deployment/cached", "sts/pulls"} {
		s.expectImages(workload, s.image)
		if got := s.digestsOf(workload); got != s.image+"@"+approved {
			t.Errorf("%s has the digests %q", workload, got)
		}
	}

	s.rule("mode: Approve")
	s.namedRule(s.ns+"-reloads", fmt.Sprintf("{namespaces: [%s], triggers: [config], debounce: 10ms, cooldown: 0s}", s.ns))
	s.ship("v5", 1, "AwaitingApproval")
	s.kubectl("", "patch", "configmap/settings", "-p", `{"data": {"COLOUR": "green"}}`)
	s.awaitStory("rollout pulls done ConfigChanged")
	s.kubectl("", "rollout", "status", "sts/pulls")
	s.kubectl("", "delete", "pods", "--all", "--wait=false")
	s.awaitBuild("v4", apps...)

	s.sexton.Kill()
	unpin := s.lab.Binary.Run(t.Context(), nil, "unpin", "--all", "-n", s.ns, "--kubeconfig", s.cluster.Kubeconfig)
	s.expect(unpin, 0, "cached … nodes may have an older build … pulls")
	if left := s.digestsOf("deployment/cached") + s.digestsOf("sts/pulls"); left != "" {
		t.Errorf("unpin has left %s", left)
	}
	s.awaitBuild("v5", apps[1])
}

func TestAPolicyThatIsNotInForceIsNotReliedOn(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	manifests := s.installAdmission()
	const binding = "mutatingadmissionpolicybinding/sexton-pins"
	s.kubectl("", "patch", binding, "--type", "merge", "-p",
		`{"spec": {"matchResources": {"namespaceSelector": {"matchLabels": {"pins": "yes"}}}}}`)
	s.awaitAdmission(false)
	apps := s.deployAll(
		rig.App{Name: "plain", Policy: cached, Refresh: "auto"},
		rig.App{Name: "flux", Policy: cached, Refresh: "auto", Edit: trackedByFlux},
	)
	digest := s.ship("v2", 1, "1 of 2 workloads not refreshed … GitOpsManaged")
	s.expectImages("deployment/plain", s.image+"@"+digest)
	s.expectWrites("patch plain")
	s.cli(0, "AdmissionNotInForce … did not give a pod its digest", "why", "deploy/flux", "-n", s.ns)
	s.cli(0, "Namespace "+s.ns+" … did not give a pod its digest", "doctor")

	s.kubectl("", "patch", binding, "--type", "merge", "-p", `{"spec": {"matchResources": null}}`)
	s.awaitBuild("v2", apps...)
	s.expectImages("deployment/flux", s.image)

	s.kubectl(manifests, "delete", "-f", "-")
	s.awaitOutput("Deployment "+s.ns+"/flux … the admission policy is not installed", "doctor")
	s.awaitOutput("the admission policy is not installed", "status")
	s.kubectl("", "wait", "--for", "jsonpath={.type}=Warning", "events", "--field-selector", "reason=AdmissionNotInForce")
}

func TestAClusterThatServesNoAdmissionPolicySaysSoAndGetsPinsInTemplates(t *testing.T) {
	ownsCluster(t)
	s := newScene(t).in(hubCluster)
	s.expect(s.lab.Binary.Run(t.Context(), nil, "admission", "--kubeconfig", s.cluster.Kubeconfig), 1, "does not serve … --feature-gates")
	output, err := s.cluster.Helm(t.Context(), "", "install", "sexton", chart, "-n", s.ns, "--dry-run=server", "--set=admissionPins=true")
	if !strings.Contains(fmt.Sprint(output, err), "admissionPins needs MutatingAdmissionPolicy") {
		t.Errorf("the chart was not refused: %v\n%s", err, output)
	}

	s.run(s.cluster.Kubeconfig)
	s.kubectl("", "create", "cronjob", "report", "--image", s.image, "--schedule", "@daily")
	s.kubectl("", "annotate", "cronjob/report", annotation.Refresh+"=pin")
	s.awaitOutput("NextPush", "why", "cronjob/report", "-n", s.ns)
	digest := s.ship("v2", 0, "1 workload")
	if image := s.kubectl("", "get", "cronjob/report", "-o", "jsonpath={..image}"); image != s.image+"@"+digest {
		t.Errorf("the template has %s", image)
	}
	if findings := s.cli(0, "", "doctor").Stdout; strings.Contains(findings, "admission") {
		t.Errorf("doctor speaks of a policy that cannot be had:\n%s", findings)
	}
}

// manifestOfWeb returns a Deployment with some more fields of its template's metadata and spec, each after a comma.
func (s *scene) manifestOfWeb(image, metadata, spec string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, annotations: {sexton.dev/refresh: auto}},
		spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}` + metadata + `},
		spec: {containers: [{name: app, image: "` + image + `", imagePullPolicy: IfNotPresent}]` + spec + `}}}}`
}

func TestATemplatePinOutlastsAnyApplyAndYieldsToARollback(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	apply := func(image, metadata, spec string) {
		t.Helper()
		s.kubectl(s.manifestOfWeb(image, metadata, spec), "apply", "--server-side", "--field-manager", "helm", "-f", "-")
	}
	awaitImages := func(images ...string) {
		t.Helper()
		s.eventually(func() error {
			if got := s.kubectl("", "get", "deployment/web", "-o", "jsonpath={..image}"); got != strings.Join(images, " ") {
				return fmt.Errorf("the template has %s", got)
			}
			return nil
		})
		s.kubectl("", "rollout", "status", "deployment/web", "--timeout", "60s")
	}
	apply(s.image, ", annotations: {checksum: a}", "")
	awaitImages(s.image)
	s.awaitOutput("NextPush", "why", "deploy/web", "-n", s.ns)
	pinned := s.image + "@" + s.ship("v2", 0, "1 workload ready")

	// The apply drops its last annotation, and adds a container of the same tag.
	apply(s.image, "", `, initContainers: [{name: migrate, image: "`+s.image+`"}]`)
	awaitImages(pinned, pinned)
	s.awaitStory("repin web done PinTakenOff")

	s.kubectl("", "rollout", "undo", "deployment/web")
	s.awaitOutput("Reverted … `kubectl rollout undo` has gone back", "why", "deploy/web", "-n", s.ns)
	awaitImages(s.image, s.image)

	s.ship("v3", 0, "1 workload ready")
	s.kubectl("", "annotate", "--overwrite", "deployment/web", annotation.Refresh+"=never")
	s.awaitOutput("container migrate is still pinned … sexton unpin", "why", "deploy/web", "-n", s.ns)
}

func TestAReturnToAFormerTagSaysThatItsLastPushDoesNotRun(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	web := s.deploy(rig.App{Name: "web", Policy: cached, Refresh: "auto"})
	s.ship("v2", 0, "1 workload ready")
	s.kubectl("", "set", "image", "deployment/web", "*="+s.newImage("other"))
	s.awaitBuild("v1", web)
	s.ship("v3", 1, "none uses this image")
	s.awaitOutput("/other", "why", "deploy/web", "-n", s.ns)
	time.Sleep(time.Second) // An opt-in counts as later than a push only by this much.
	s.kubectl("", "set", "image", "deployment/web", "*="+s.image)
	s.awaitOutput("OptedInAfterPush … its pods run another build", "log", "-n", s.ns)
}

func TestAnImageVolumeIsPinnedAndUnpinned(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	app := s.newImage("app")
	web := s.deploy(rig.App{Name: "web", Image: app, Refresh: "auto", Edit: func(_ *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		model := corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: s.image}}
		template.Spec.Volumes = []corev1.Volume{{Name: "z"}, {Name: "app", VolumeSource: model}, {Name: "a"}}
	}})
	expectVolumes := func(image string) {
		t.Helper()
		got := s.kubectl("", "get", "deployment/web", "-o", "jsonpath={..volumes[*].name} {..volumes[*].image.reference}")
		if got != "z app a "+image {
			t.Errorf("the volumes are %s", got)
		}
	}
	pinned := s.image + "@" + s.ship("v2", 0, "1 workload ready")
	expectVolumes(pinned)
	s.expectImages("deployment/web", app)
	if mounted := s.pods(web)[0].Spec.Volumes[1].Image.Reference; mounted != pinned {
		t.Errorf("the pod has %s", mounted)
	}
	s.expect(s.lab.Binary.Run(t.Context(), nil, "unpin", "deploy/web", "-n", s.ns, "--kubeconfig", s.cluster.Kubeconfig), 0, "unpinned")
	expectVolumes(s.image)
	s.must(web.CheckNotOwned(t.Context(), s.cluster.Client))
}
