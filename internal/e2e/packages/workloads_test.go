package packages_test

import (
	"fmt"
	"strings"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

var (
	oldDigest = "sha256:" + strings.Repeat("1", 64)
	newDigest = "sha256:" + strings.Repeat("2", 64)
)

// image is a tag of the fixture's own. No registry is asked for it.
func (f *fixture) image() string { return "registry.example.com/" + f.ns + "/web:dev" }

func podSpec(image string) string {
	return "spec: {containers: [{name: app, image: '" + image + "', imagePullPolicy: Always}]}"
}

func (f *fixture) statefulSet(name, image, metadata string) rig.Object {
	f.Helper()
	return f.create("apps/v1/StatefulSet", name, metadata,
		fmt.Sprintf("spec: {selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s}}, %s}}", name, podSpec(image)))
}

// staleWorkload makes the StatefulSet web and its one pod, which is ready and runs the old build.
func (f *fixture) staleWorkload(strategy string) (workload, pod rig.Object) {
	f.Helper()
	workload = f.statefulSet("web", f.image(), "annotations: {sexton.dev/refresh: "+strategy+"}")
	const settled = "{status: {observedGeneration: 1, replicas: 1, readyReplicas: 1, availableReplicas: 1, updatedReplicas: 1}}"
	f.patch(workload, settled, "status")
	pod = f.create("v1/Pod", "web-0", "labels: {app: web}, ownerReferences: ["+workload.Ref("controller: true")+"]", podSpec(f.image()))
	f.run(pod, oldDigest)
	return workload, pod
}

// run writes the status of a pod that is ready, as a kubelet would.
func (f *fixture) run(pod rig.Object, digest string) {
	f.Helper()
	const longAgo = "'2020-01-01T00:00:00Z'"
	container := fmt.Sprintf("{name: app, image: '%s', imageID: '%s@%s', ready: true, restartCount: 0, state: {running: {startedAt: %s}}}",
		f.image(), strings.TrimSuffix(f.image(), ":dev"), digest, longAgo)
	ready := "{type: Ready, status: 'True', lastTransitionTime: " + longAgo + "}"
	f.patch(pod, "{status: {phase: Running, conditions: ["+ready+"], containerStatuses: ["+container+"]}}", "status")
}

// optOut opts the StatefulSet web out, whatever the command's target is.
func optOut(f *fixture, _ rig.Object) {
	f.patch(f.named("apps/v1", "StatefulSet", "web"), "{metadata: {annotations: {sexton.dev/refresh: never}}}")
}
