package e2e_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestPodsThatCameBackOnTheNodesOldImageDuringAPauseArePinned(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	web := s.deploy(rig.App{Name: "web", Policy: cached, Refresh: "auto"})
	s.cli(0, "Paused", "pause")
	digest := s.ship("v2", 1, "Paused")
	newer := time.Now().Add(2 * time.Second) // This is the allowance for clock skew.
	s.eventually(func() error {
		s.kubectl("", "delete", "pods", "--selector", "app=web")
		s.awaitBuild("v1", web)
		if !s.pods(web)[0].CreationTimestamp.After(newer) {
			return errors.New("the pod does not count as newer than the push yet")
		}
		return nil
	})
	s.awaitIdle()
	s.cli(0, "Resumed", "resume")
	s.ship("v2", 0, "already known … Refreshed")
	s.expectBuild("v2", web)
	s.expectImages("deployment/web", s.image+"@"+digest)
}

// admitDigests has a webhook give a digest to each container of the scene's new pods that lacks one. It adds the digest
// to the tag as Kyverno does, or for an init container puts it in the tag's place as Sigstore's policy controller does.
func (s *scene) admitDigests(digest *atomic.Pointer[string]) {
	s.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var pod corev1.Pod
		if json.NewDecoder(r.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
			http.Error(w, "this is no review of a pod", http.StatusBadRequest)
			return
		}
		var steps []string
		replace := func(list string, i int, name string) {
			if !strings.Contains(name, "@") {
				const step = `{"op": "replace", "path": "/spec/%s/%d/image", "value": "%s@%s"}`
				steps = append(steps, fmt.Sprintf(step, list, i, name, *digest.Load()))
			}
		}
		for i, container := range pod.Spec.Containers {
			replace("containers", i, container.Image)
		}
		for i, container := range pod.Spec.InitContainers {
			replace("initContainers", i, strings.TrimSuffix(container.Image, ":dev"))
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true,
			PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte("[" + strings.Join(steps, ",") + "]"),
		}
		_ = json.NewEncoder(w).Encode(review) // The API server reports a broken answer.
	}))
	s.Cleanup(server.Close)
	authority, err := json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	s.must(err)
	s.kubectl(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
		metadata: {name: %s}, webhooks: [{
		name: digests.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %q, caBundle: %s},
		namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
		rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}]}`,
		s.ns, server.URL, authority), "create", "-f", "-")
	s.Cleanup(func() {
		_, _ = s.cluster.Kubectl(context.Background(), "", "delete", "mutatingwebhookconfiguration", s.ns)
	})
	s.awaitValue("a new pod's image", "probe@"+*digest.Load(), func() string {
		return s.kubectl("", "run", "probe", "--image", "probe", "--dry-run=server", "-o", "jsonpath={.spec.containers[0].image}")
	})
}

func TestPodsToWhichAdmissionAddsADigestAreRefreshed(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	var admitted atomic.Pointer[string]
	admitted.Store(new(s.push(s.image, "v1")))
	s.admitDigests(&admitted)
	s.kubectl("", "annotate", "namespace", s.ns, "sexton.dev/refresh=auto")
	apps := s.deployAll(
		rig.App{Name: "pinned", Kind: "StatefulSet", Policy: cached},
		rig.App{Name: "rolled", Kind: "DaemonSet", Edit: func(_ *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
			template.Spec.InitContainers = []corev1.Container{{Name: "init", Image: s.image, ImagePullPolicy: corev1.PullAlways}}
		}},
		rig.App{Name: "flux", Policy: cached, Edit: func(meta *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) {
			meta.Labels = map[string]string{
				"kustomize.toolkit.fluxcd.io/name":      "apps",
				"kustomize.toolkit.fluxcd.io/namespace": "flux-system",
			}
		}},
	)
	decoys := s.deployAll(
		rig.App{Name: "userpin", Image: s.image + "@" + *admitted.Load()},
		rig.App{Name: "custom", Kind: "ReplicationController"},
	)

	admitted.Store(new(s.push(s.image, "v2")))
	s.ship("v2", 0, "3 workloads ready … userpin in sandbox: PinnedByUser … custom in sandbox: PinnedByUser", "--timeout", "60s")
	s.expectBuild("v2", apps...)
	s.expectImages("deployment/flux", s.image)
	if build := s.lab.Node.BuildOf(&s.pods(apps[1])[0], "init"); build != "v2" {
		t.Errorf("the init container ran %q", build)
	}

	// From now on, admission answers from its cache.
	s.ship("v3", 1, "2 of 3 workloads not refreshed … StillStale … admission gave it that digest")
	s.expectBuild("v3", apps[0])
	s.expectBuild("v1", decoys...)
	s.awaitIdle()
	s.expectWrites("patch pinned", "patch rolled", "patch flux", "patch pinned", "patch rolled", "patch flux")
}

func TestPodsThatAreNotReadyAreNotSaidToRunAPush(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.deploy(rig.App{Name: "web", Refresh: "auto"})
	next := s.newImage("next")
	digest := s.push(next, "broken")
	s.kubectl("", "set", "image", "deployment/web", "app="+next)
	s.eventually(func() error {
		if ids := s.kubectl("", "get", "pods", "-o", "jsonpath={..imageID}"); !strings.Contains(ids, digest) {
			return fmt.Errorf("the pods run %s", ids)
		}
		return nil
	})
	s.awaitOutput(next, "why", "deploy/web", "-n", s.ns)
	s.awaitIdle()
	s.cli(1, "timed out", "notify", next, "--digest", digest, "--wait", "--timeout", "1s")
	s.awaitOutput(digest[:len("sha256:")+12], "why", "deploy/web", "-n", s.ns)
	why := s.cli(0, "NotReady … 0 of 1 pods are ready on "+next+" … is not ready", "why", "deploy/web", "-n", s.ns)
	if strings.Contains(why.Stdout, "already run") {
		t.Errorf("why says %s", why.Stdout)
	}

	// A pod that cannot even pull is named with its reason.
	missing := s.image + "-missing"
	s.kubectl("", "set", "image", "deployment/web", "app="+missing)
	s.awaitOutput(missing, "why", "deploy/web", "-n", s.ns)
	s.cli(0, "accepted", "notify", missing, "--digest", someDigest)
	s.awaitOutput("is not ready (ErrImagePull)", "why", "deploy/web", "-n", s.ns)
}

func TestAWrongClockLosesNoPush(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	fleet := s.launchFleet(nil, 0)
	web := s.deploy(rig.App{Name: "web", Refresh: "auto"})
	s.awaitOutput("NextPush", "why", "deploy/web", "-n", s.ns)

	// A test cannot set a process's clock, so it stores what a gateway whose clock is an hour ahead would.
	options := bus.Options{URL: "nats://" + fleet.nats.NATS}
	store, err := bus.Connect(options, bus.User{Service: services.Gateway}, slog.New(slog.DiscardHandler))
	s.must(err)
	defer store.Close()
	s.must(store.AwaitStreams(t.Context()))
	ahead := timestamppb.New(time.Now().Add(time.Hour))
	push := &pb.Push{Id: "ahead", Image: s.image, Digest: s.push(s.image, "v1"), Received: ahead, Dated: ahead}
	s.must(bus.Update(t.Context(), store, &pb.Tag{Image: s.image}, func(*pb.Tag) proto.Message {
		return &pb.Tag{Image: s.image, Pushes: []*pb.Push{push}}
	}))
	s.awaitStory("refresh web skipped AlreadyCurrent")
	s.awaitIdle() // A push that its look-up contradicts would make no other late.
	s.ship("v2", 0, "accepted … Refreshed")
	s.expectBuild("v2", web)

	// Of two deliveries that are dated an hour ago, the registry bears out one.
	announceLate := func(digest string) {
		t.Helper()
		body := fmt.Sprintf(`{"image": %q, "digest": %q, "time": %q}`, s.image, digest, time.Now().Add(-time.Hour).Format(time.RFC3339))
		_, answer, err := s.sexton.Request(t.Context(), http.MethodPost, "/v1/images", nil, body)
		if !strings.Contains(answer, `"late":true`) {
			t.Fatalf("the delivery got %s: %v", answer, err)
		}
	}
	announceLate(push.GetDigest())
	s.awaitIdle()
	announceLate(s.push(s.image, "v3"))
	s.awaitBuild("v3", web)
	s.expectWrites("patch web", "patch web")
}
