package e2e_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
)

// A released program brings a workload to rest in each state of a refresh, and stops. This build then takes over its store.
// All workloads share one cluster and one upgrade, since a start costs more than a workload does.
func TestARefreshInAnyStateGoesOnOnceAfterAnUpgrade(t *testing.T) {
	forEachRelease(t, func(t *testing.T, from release) {
		u := newRefreshUpgrade(t, from)
		data := t.TempDir()
		u.startReleased(u.binaryOf(from), data)
		u.createWorkloads()
		u.bringToRest()
		u.expectEveryState(from)
		u.stopReleased()

		u.runIn(data, "--nats-listen", "127.0.0.1:0")
		u.expectObstaclesToHold()
		u.releaseObstacles()
		u.awaitTheEnd()
		u.expectEachWriteOnce()
		u.expectEachEntryOnce()
	})
}

// refreshUpgrade is a scene with one workload for each row.
type refreshUpgrade struct {
	*scene
	rows []*refreshRow
	// apps, settings and stalePods go by the row's name. The stale pods are those from before the push or the change.
	apps      map[string]rig.App
	settings  map[string]thing
	stalePods map[string][]corev1.Pod

	// The released program runs as separate services, so that its planner can stop before its workers do.
	nats, planner *rig.Process
	others        []*rig.Process
	plannerGone   atomic.Bool
	// repliesLost holds the names of the objects that have been written without the worker's knowing.
	repliesLost sync.Map
}

func newRefreshUpgrade(t *testing.T, from release) *refreshUpgrade {
	t.Helper()
	return &refreshUpgrade{
		scene:     newScene(t),
		rows:      slices.DeleteFunc(refreshRows(), func(row *refreshRow) bool { return from.neverStores[row.rests.state] != "" }),
		apps:      map[string]rig.App{},
		settings:  map[string]thing{},
		stalePods: map[string][]corev1.Pod{},
	}
}

func (u *refreshUpgrade) startReleased(binary rig.Binary, data string) {
	launch := func(args ...string) *rig.Process {
		process, err := binary.Launch(u.Context(), u.lab.Dir, nil, args...)
		u.must(err)
		return u.own(process)
	}
	u.nats = launch("serve", "nats", "--data-dir", data, "--nats-listen", "127.0.0.1:0")
	serve := func(service, kubeconfig string) *rig.Process {
		return launch("serve", service, "--nats", "nats://"+u.nats.NATS, "--kubeconfig", kubeconfig, "--max-attempts", "1")
	}
	direct, obstructed := u.cluster.Kubeconfig, u.proxy(u.cluster.Config, u.obstruct)
	u.planner = serve("planner", direct)
	u.sexton = serve("gateway", direct)
	u.others = []*rig.Process{u.sexton, serve("watcher", direct), serve("restarter", obstructed), serve("deleter", obstructed)}
}

func (u *refreshUpgrade) stopReleased() {
	for _, process := range append(u.others, u.nats) {
		process.Drain()
	}
}

// obstruct stands between the released workers and the API server, and answers as the rows ask.
func (u *refreshUpgrade) obstruct(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	_, rest, _ := strings.Cut(r.URL.Path, "/namespaces/"+u.ns+"/") // The rest is RESOURCE/NAME/SUBRESOURCE.
	_, rest, _ = strings.Cut(rest, "/")
	name, _, _ := strings.Cut(rest, "/")
	i := slices.IndexFunc(u.rows, func(row *refreshRow) bool { return row.name == appOf(name) && row.refusal != 0 })
	if i < 0 || (u.rows[i].rests.unfolded && u.plannerGone.Load()) {
		apiServer.ServeHTTP(w, r)
		return
	}
	_, isLost := u.repliesLost.Load(name)
	if !isLost && !u.isChange(r) {
		apiServer.ServeHTTP(w, r)
		return
	}
	if !isLost && u.rows[i].losesReply {
		reply := httptest.NewRecorder()
		apiServer.ServeHTTP(reply, r)
		if reply.Code < http.StatusMultipleChoices {
			u.repliesLost.Store(name, true)
		}
	}
	http.Error(w, "not before the upgrade", u.rows[i].refusal)
}

func (u *refreshUpgrade) createWorkloads() {
	for _, row := range u.rows {
		u.apps[row.name] = u.appFor(row)
		u.must(u.apps[row.name].Create(u.Context(), u.cluster.Client))
		if row.rule != "" {
			selected := row.name + ", " + cmp.Or(row.behind, row.name)
			selector := "{matchExpressions: [{key: app, operator: In, values: [" + selected + "]}]}"
			u.namedRule(row.name, fmt.Sprintf("{namespaces: [%s], selector: %s, %s}", u.ns, selector, row.rule))
		}
	}
	for _, row := range u.rows {
		u.eventually(func() error {
			u.letPodsGetReady()
			return u.lab.CheckRuns(u.Context(), u.apps[row.name], "v1")
		})
		u.stalePods[row.name] = u.pods(u.apps[row.name])
	}
	u.awaitPositions(u.nats, u.rows, func(*refreshRow) position { return position{state: refresh.Idle} })
	u.awaitIdle()
}

// appFor gives each row an image and a ConfigMap of its own, so that no refresh holds up another.
func (u *refreshUpgrade) appFor(row *refreshRow) rig.App {
	app := row.method.app
	app.Namespace, app.Name = u.ns, row.name
	app.Image = u.newImage(row.name)
	if row.method.reload != "" {
		u.settings[row.name] = u.create("ConfigMap", row.name, "", "data: {version: v1}")
	}
	app.Edit = func(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		if row.unready {
			template.Annotations[sandbox.UnreadyAnnotation] = "true"
		}
		if row.method.reload != "" {
			meta.Annotations["sexton.dev/reload"] = row.method.reload
			source := &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: row.name}}
			template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: source}}
		}
	}
	return app
}

// letPodsGetReady takes the annotation that keeps a pod unready off the present pods. Their templates keep it for later ones.
func (u *refreshUpgrade) letPodsGetReady() {
	u.Helper()
	pods := u.cluster.Client.CoreV1().Pods(u.ns)
	list, err := pods.List(u.Context(), metav1.ListOptions{})
	u.must(err)
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: null}}}`, sandbox.UnreadyAnnotation)
	for _, pod := range list.Items {
		if pod.Annotations[sandbox.UnreadyAnnotation] != "" {
			_, err := pods.Patch(u.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			u.must(err)
		}
	}
}

// trigger gives each row its cause for a refresh. All get the build v2, which a reload's new pods then pull too.
func (u *refreshUpgrade) trigger(rows ...*refreshRow) {
	u.Helper()
	notify := []string{"notify"}
	for _, row := range rows {
		image := u.apps[row.name].Image
		digest := u.push(image, "v2")
		if row.method.reload != "" {
			u.settings[row.name].patch("{data: {version: v2}}")
		} else {
			notify = append(notify, image+"@"+digest)
		}
	}
	u.cli(0, "accepted", notify...)
}

func (u *refreshUpgrade) rowsWhere(matches func(*refreshRow) bool) []*refreshRow {
	return slices.DeleteFunc(slices.Clone(u.rows), func(row *refreshRow) bool { return !matches(row) })
}

// bringToRest leads each row to its position, and stops the planner on the way.
func (u *refreshUpgrade) bringToRest() {
	whilePlannerRuns := func(row *refreshRow) position {
		if row.rests.unfolded {
			return position{state: row.rests.state, reason: row.rests.reason}
		}
		return row.rests
	}
	for _, row := range u.rows {
		row.before.run(u, row)
	}
	first := u.rowsWhere(func(row *refreshRow) bool { return row.behind == "" && row.rests.state != refresh.Idle })
	u.trigger(first...)
	for _, row := range u.rows {
		row.after.run(u, row)
	}
	u.awaitPositions(u.nats, first, whilePlannerRuns)
	u.trigger(u.rowsWhere(func(row *refreshRow) bool { return row.behind != "" })...)
	u.awaitPositions(u.nats, u.rows, whilePlannerRuns)

	u.planner.Drain()
	u.plannerGone.Store(true)
	u.awaitPositions(u.nats, u.rows, func(row *refreshRow) position { return row.rests })
}

// expectEveryState fails for a state that no row covers, and so for each new state until it has a row.
func (u *refreshUpgrade) expectEveryState(from release) {
	stored := map[refresh.State]bool{}
	for _, at := range u.positions(u.nats) {
		stored[at.state] = true
	}
	for _, state := range refresh.States {
		if !stored[state] && from.neverStores[state] == "" {
			u.Errorf("no stored refresh is in the state %s; add a row to refreshRows, or a reason to the release's neverStores", state)
		}
	}
}

// expectObstaclesToHold demands that the upgrade itself moves no refresh on. The new workers reach the API server
// directly, so the commands that only met an outage are left out.
func (u *refreshUpgrade) expectObstaclesToHold() {
	u.cli(0, "no workload matched", "notify", "example.com/unused", "--digest", someDigest, "--wait", "--allow-no-match")
	resting := u.rowsWhere(func(row *refreshRow) bool { return row.refusal != http.StatusServiceUnavailable })
	u.awaitPositions(u.sexton, resting, func(row *refreshRow) position { return row.rests })
}

func (u *refreshUpgrade) releaseObstacles() {
	for _, row := range u.rows {
		row.release.run(u, row)
	}
}
