package e2e_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/image/imagename"
)

// awaitLists waits until an image's repository has been listed so many times more, and returns how long that took.
func (s *scene) awaitLists(image string, more int) time.Duration {
	s.Helper()
	began := time.Now()
	before, err := s.lab.Registry.Lists(image)
	s.must(err)
	s.eventually(func() error {
		lists, err := s.lab.Registry.Lists(image)
		if err == nil && lists < before+more {
			return fmt.Errorf("%d of %d lists have come", lists-before, more)
		}
		return err
	})
	return time.Since(began)
}

func (s *scene) awaitTag(app rig.App, tag string) {
	s.Helper()
	s.awaitValue(app.Name, imagename.WithTag(app.Image, tag), func() string { return s.templateImages("deployment/" + app.Name) })
}

func TestPollingFollowsVersionsAmongTenThousandTagsAndFightsNoTagSetByHand(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.Cleanup(func() { // The Sextons of later tests would poll for these Deployments.
		_, _ = s.cluster.Kubectl(context.Background(), "", "-n", s.ns, "delete", "deployments", "--all")
	})
	public := s.image
	var password atomic.Value
	password.Store("first")
	s.setPullSecret(s.lockedDoor(&password), "first")
	private := s.image
	tags := []string{"2.0.0", "1.100.0-rc.1", "1.100.0-alpine"}
	for i := range 10_000 {
		tags = append(tags, fmt.Sprintf("1.%d.%d", i/100, i%100))
	}
	s.must(s.lab.Registry.AddTags(t.Context(), public, tags...))
	s.must(s.lab.Registry.AddTags(t.Context(), private, "1.4.0", "1.9.0", "1.10.0", "2.0.0"))
	following := func(name, image, tag, policy string) rig.App {
		edit := func(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
			meta.Annotations["sexton.dev/follow"], meta.Annotations["sexton.dev/poll"] = policy, "1s"
			if image == private {
				template.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "pull"}}
			}
		}
		return rig.App{Name: name, Image: imagename.WithTag(image, tag), Edit: edit}
	}
	web, twin := following("web", public, "1.4.0", "semver:^1.4"), following("twin", public, "1.9.0", "semver:^1.4")
	patches, locked := following("patches", public, "1.4.0", "semver:~1.4"), following("locked", private, "1.4.0", "semver:^1.4")
	s.deployAll(web, twin, patches, locked)
	s.run(s.cluster.Kubeconfig, "--pull-secrets")
	s.awaitStory("refresh web done Refreshed", "refresh twin done Refreshed",
		"refresh patches done Refreshed", "refresh locked done Refreshed")
	s.awaitTag(web, "1.99.99")
	s.awaitTag(twin, "1.99.99")
	s.awaitTag(patches, "1.4.99")
	s.awaitTag(locked, "1.10.0")

	s.kubectl("", "set", "image", "deployment/web", "app="+imagename.WithTag(public, "1.50.0"))
	s.awaitIdle()
	if took := s.awaitLists(public, 3); took < 1800*time.Millisecond {
		t.Errorf("three lists came within %s", took)
	}
	s.cli(1, "TagNotFound", "notify", imagename.WithTag(private, "1.11.0"), "--digest", someDigest, "--wait")
	s.expectWrites("patch web", "patch twin", "patch patches", "patch locked")

	s.must(s.lab.Registry.AddTags(t.Context(), public, "1.100.0"))
	s.awaitTag(web, "1.100.0")
	s.awaitTag(twin, "1.100.0")
	s.awaitTag(locked, "1.10.0")
}
