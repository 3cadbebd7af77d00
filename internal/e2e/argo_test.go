package e2e_test

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// The controller of Argo Rollouts is not run. This file has a CRD that takes any spec, and a simulated controller that takes
// each step when a test tells it to. Kubernetes' own controller runs the ReplicaSets.

var rolloutCRD = rig.CRD{Group: "argoproj.io", Kind: "Rollout", Versions: []string{"v1alpha1"}, Status: true}

// canary is a Rollout of two replicas, with its simulated controller.
type canary struct {
	thing
	// stable and current are revisions, and sets holds the ReplicaSet of each.
	stable, current string
	sets            map[string]thing
}

// canary makes a Rollout whose template opts in, and waits for it to run v1.
func (s *scene) canary(name, pullPolicy string) *canary {
	s.Helper()
	spec := fmt.Sprintf("spec: {replicas: 2, selector: {matchLabels: {app: %s}}, strategy: {canary: {steps: [{pause: {}}]}}, "+
		"template: {metadata: {labels: {app: %[1]s}, annotations: {sexton.dev/refresh: auto}}, "+
		"spec: {containers: [{name: app, image: '%s', imagePullPolicy: %s, env: [{name: A, value: b}]}]}}}", name, s.image, pullPolicy)
	c := &canary{thing: s.create("argoproj.io/v1alpha1/Rollout", name, "", spec), sets: map[string]thing{}}
	c.addRevision()
	c.promote()
	s.awaitBuild("v1", c.app())
	return c
}

func (c *canary) app() rig.App {
	return rig.App{Namespace: c.s.ns, Name: c.GetName(), Image: c.s.image, Replicas: 2}
}

// addRevision makes a ReplicaSet of one pod for the present template, and reports whether the template is new.
func (c *canary) addRevision() (isNew bool) {
	template, _, err := unstructured.NestedMap(c.now().Object, "spec", "template")
	c.s.must(err)
	revision := fmt.Sprintf("r%x", crc32.ChecksumIEEE(fmt.Append(nil, template)))
	if revision == c.current {
		return false
	}
	c.s.must(unstructured.SetNestedField(template, revision, "metadata", "labels", "rollouts-pod-template-hash"))
	encoded, err := json.Marshal(template)
	c.s.must(err)
	labels := "{app: " + c.GetName() + ", rollouts-pod-template-hash: " + revision + "}"
	c.current = revision
	c.sets[revision] = c.s.create("apps/v1/ReplicaSet", c.GetName()+"-"+revision,
		"labels: "+labels+", ownerReferences: ["+c.ref("controller: true")+"]",
		fmt.Sprintf("spec: {replicas: 1, selector: {matchLabels: %s}, template: %s}", labels, encoded))
	return true
}

// begin waits for a change of the template, and takes the update to its pause step.
func (c *canary) begin() {
	c.s.Helper()
	c.s.awaitValue("whether the template is new", "true", func() string { return fmt.Sprint(c.addRevision()) })
	c.report("phase: Paused, abort: null, pauseConditions: [{reason: CanaryPauseStep}]")
}

func (c *canary) promote() {
	c.stable = c.current
	c.settle("phase: Healthy, pauseConditions: null")
}

func (c *canary) abort() {
	c.settle("phase: Degraded, abort: true, message: 'RolloutAborted: by hand', pauseConditions: null")
}

// settle leaves pods only to the stable revision.
func (c *canary) settle(status string) {
	for revision, set := range c.sets {
		replicas := 0
		if revision == c.stable {
			replicas = 2
		}
		set.patch(fmt.Sprintf("{spec: {replicas: %d}}", replicas))
	}
	c.report(status)
}

func (c *canary) report(status string) {
	members := []string{status, "currentPodHash: " + c.current, "stableRS: " + c.stable}
	c.patch(fmt.Sprintf("{status: {observedGeneration: '%d', %s}}", c.now().GetGeneration(), strings.Join(members, ", ")), "status")
}
