//go:build node && linux

package node_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// webManifest takes its labels, the number of replicas and the image. It leaves the pull policy to Kubernetes' default.
const webManifest = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {%s}
  annotations: {sexton.dev/refresh: auto}
spec:
  replicas: %s
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      initContainers: [{name: init, image: "%[3]s", args: [once]}]
      containers: [{name: app, image: "%[3]s"}]
`

// shop is an app's Helm release.
type shop struct {
	client
	chart string
	app   rig.App
}

func newShop(c client) *shop {
	c.Helper()
	s := &shop{client: c, chart: c.TempDir()}
	repository := machine.Registry + "/" + c.namespace + "/web"
	s.app = rig.App{Namespace: c.namespace, Name: "web", Image: repository + ":dev", Policy: corev1.PullIfNotPresent}
	s.must(os.Mkdir(filepath.Join(s.chart, "templates"), 0o700))
	for name, content := range map[string]string{
		"Chart.yaml":         "{apiVersion: v2, name: web, version: 1.0.0}",
		"values.yaml":        "{replicas: 1, tag: dev}",
		"templates/web.yaml": fmt.Sprintf(webManifest, "", "{{ .Values.replicas }}", repository+":{{ .Values.tag }}"),
	} {
		s.must(os.WriteFile(filepath.Join(s.chart, name), []byte(content), 0o600))
	}
	return s
}

// helm runs a command that must succeed, and waits until so many pods have printed a build.
func (s *shop) helm(replicas int32, build string, args ...string) {
	s.Helper()
	_, err := machine.Cluster.Helm(s.Context(), "", append(args, "-n", s.namespace, "--wait", "--timeout", "2m")...)
	s.must(err)
	s.app.Replicas = replicas
	s.awaitBuild(build)
}

// awaitBuild also waits for the controller, so that it does not take the pods from before a change for the result.
func (s *shop) awaitBuild(build string) {
	s.Helper()
	s.must(rig.Eventually(s.Context(), func() error {
		if _, err := machine.Cluster.Kubectl(s.Context(), "", "-n", s.namespace, "rollout", "status", "deployment/web"); err != nil {
			return err
		}
		return checkPrinted(s.Context(), build, []rig.App{s.app}, "init", "app")
	}))
}

func (s *shop) onTag(tag string) rig.App {
	app := s.app
	app.Image = strings.TrimSuffix(app.Image, "dev") + tag
	return app
}

func (s *shop) ship(tag, build string) {
	s.Helper()
	s.run("notify", "--wait", s.push(s.onTag(tag), build))
	s.must(checkPrinted(s.Context(), build, []rig.App{s.app}, "init", "app"))
}

func (s *shop) templateImages() string {
	s.Helper()
	return s.kubectl("", "get", "deployment/web", "-o", "jsonpath={..image}")
}

// liveBesideHelm takes a release through its life with Sexton, and beyond.
func (s *shop) liveBesideHelm(pinsInTemplate bool, uninstallSexton func()) {
	s.Helper()
	s.push(s.app, "v1")
	s.helm(1, "v1", "install", "web", s.chart)
	s.ship("dev", "v2")
	if images := s.templateImages(); strings.Contains(images, "@") != pinsInTemplate {
		s.Fatalf("the template has %s", images)
	}
	s.helm(2, "v2", "upgrade", "web", s.chart, "--set", "replicas=2")
	s.helm(1, "v2", "rollback", "web", "1")

	s.push(s.onTag("next"), "v3")
	s.helm(1, "v3", "upgrade", "web", s.chart, "--set", "tag=next")
	s.helm(1, "v2", "rollback", "web")
	s.helm(1, "v3", "upgrade", "web", s.chart, "--set", "tag=next")
	s.ship("next", "v4")
	s.await(0, "failed", "log", "-n", s.namespace)

	unpinned := s.run("unpin", "deployment/web", "-n", s.namespace, "--kubeconfig", machine.Cluster.Kubeconfig)
	if !strings.Contains(unpinned, "nodes may have an older build") {
		s.Errorf("unpin said %s", unpinned)
	}
	s.awaitBuild("v3") // That is the node's copy of the tag.
	s.ship("next", "v5")

	uninstallSexton()
	s.push(s.onTag("last"), "v6")
	s.helm(2, "v6", "upgrade", "web", s.chart, "--set", "tag=last,replicas=2")
}

func TestHelmWorksBesidePinsInTheTemplate(t *testing.T) {
	c := newSite(t, "helm-template", nil)
	newShop(c).liveBesideHelm(true, c.sexton.Kill)
}

func TestHelmAndForcedAppliesWorkBesidePinsAtAdmission(t *testing.T) {
	r := newRelease(t, "admission", "admissionPins: true", 1)
	r.helm()
	r.connect()
	r.await(1, "the policy is installed", "doctor")
	r.refreshUnderForcedApplies()
	newShop(r.client).liveBesideHelm(false, func() {
		_, err := machine.Cluster.Helm(t.Context(), "", "uninstall", "sexton", "-n", r.home.namespace, "--wait")
		r.must(err)
		r.removeCRDs()
	})
}

// refreshUnderForcedApplies plays Flux: it applies one manifest again and again, on the server and with force.
func (c client) refreshUnderForcedApplies() {
	c.Helper()
	web := rig.App{Namespace: c.namespace, Name: "web", Image: machine.Registry + "/" + c.namespace + "/flux:dev", Replicas: 2}
	manifest := fmt.Sprintf(webManifest, "kustomize.toolkit.fluxcd.io/name: apps", "2", web.Image)
	apply := []string{"apply", "--server-side", "--force-conflicts", "--field-manager", "kustomize-controller", "-f", "-"}
	c.push(web, "v1")
	c.kubectl(manifest, apply...)
	c.awaitPrinted("v1", web)

	ctx, stop := context.WithTimeout(c.Context(), 3*time.Minute)
	var applying sync.WaitGroup
	applying.Go(func() {
		for ctx.Err() == nil {
			if _, err := machine.Cluster.Kubectl(c.Context(), manifest, append(apply, "-n", c.namespace)...); err != nil {
				c.Error(err)
			}
		}
	})
	defer applying.Wait()
	defer stop()
	c.run("notify", "--wait", c.push(web, "v2"))
	stop()
	applying.Wait()

	c.kubectl(manifest, apply...)
	c.kubectl(manifest, append([]string{"diff"}, apply[1:]...)...) // It exits 1 if there is drift.
	c.must(checkPrinted(c.Context(), "v2", []rig.App{web}, "init", "app"))
	if generation := c.kubectl("", "get", "deployment/web", "-o", "jsonpath={.metadata.generation}"); generation != "2" {
		c.Errorf("the Deployment is at generation %s, so it was not changed just once", generation)
	}
	c.must((&rig.Rig{Cluster: machine.Cluster}).CheckPodsCreated(c.namespace, 4))
	c.kubectl("", "delete", "deployment/web", "--cascade=foreground")
}
