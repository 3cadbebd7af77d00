package packages_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/watcher"
)

// startWatcher starts a watcher that writes neither rule status nor Events, so that it leaves other tests' objects alone.
func startWatcher(t *testing.T, options bus.Options, kubeconfig string) *bustest.Service {
	t.Helper()
	w := &watcher.Watcher{
		Bus:     bustest.Connect(t, options, services.Watcher),
		Cluster: connect(t, kubeconfig),
		DryRun:  true,
		Log:     bustest.Log,
	}
	return bustest.Run(t, w.Bus, clusterName, w.Run)
}

// watch is a bus for watchers, which the test reads as the planner would.
type watch struct {
	*fixture
	options bus.Options
	planner *bus.Bus
}

func newWatch(t *testing.T) *watch {
	t.Helper()
	t.Parallel()
	w := &watch{fixture: newFixture(t), options: bustest.StartListening(t)}
	w.planner = bustest.Connect(t, w.options, services.Planner)
	bustest.Prepare(t, w.planner)
	return w
}

func (w *watch) startReady(kubeconfig string) *bustest.Service {
	w.Helper()
	service := startWatcher(w.T, w.options, kubeconfig)
	service.Await(w.T, bus.Ready)
	return service
}

// fact returns nil if the state has none of the object.
func (w *watch) fact(object rig.Object) (fact *pb.Object, sequence uint64) {
	w.Helper()
	return bustest.Get(w.T, w.planner, &pb.Object{Cluster: clusterName, Ref: refOf(object)})
}

func (w *watch) checkKnown(object rig.Object, want bool) error {
	w.Helper()
	if fact, _ := w.fact(object); (fact != nil) != want {
		return fmt.Errorf("the fact of %s is %v; want one: %t", object.Name, fact, want)
	}
	return nil
}

func (w *watch) awaitKnown(object rig.Object, want bool) {
	w.Helper()
	bustest.Eventually(w.T, func() error { return w.checkKnown(object, want) })
}

func (w *watch) kindState(kind string) *pb.KindState {
	w.Helper()
	account, _ := bustest.Get(w.T, w.planner, &pb.Cluster{Name: clusterName})
	for _, state := range account.GetKinds() {
		if state.GetKind() == kind {
			return state
		}
	}
	return nil
}

// podOutage is a proxy that can refuse every request for pods.
type podOutage struct {
	kubeconfig string
	server     *httptest.Server
	refusing   atomic.Bool
}

func newPodOutage(t *testing.T) *podOutage {
	t.Helper()
	proxy, err := rig.ReverseProxy(apiServer.Config)
	must(t, err)
	o := &podOutage{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	o.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if o.refusing.Load() && strings.Contains(r.URL.Path, "/pods") {
			http.Error(w, "pods are out of reach", http.StatusServiceUnavailable)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(o.server.Close)
	must(t, rig.WriteKubeconfig(o.kubeconfig, o.server.URL))
	return o
}

func (o *podOutage) begin() {
	o.refusing.Store(true)
	o.server.CloseClientConnections()
}

func (o *podOutage) end() { o.refusing.Store(false) }

func TestAStartingWatcherPublishesJustTheDifference(t *testing.T) {
	w := newWatch(t)
	same := w.pod("same", "")
	noisy := w.pod("noisy", "")
	labelled := w.pod("labelled", "")
	deleted := w.pod("deleted", "")
	replaced := w.pod("replaced", "")
	w.startReady(apiServer.Kubeconfig).Stop()
	must(t, errors.Join(w.checkKnown(same, true), w.checkKnown(deleted, true), w.checkKnown(replaced, true)))
	_, sameAt := w.fact(same)
	_, noisyAt := w.fact(noisy)

	w.patch(noisy, "{metadata: {annotations: {example.com/unread: changed}}}")
	w.patch(labelled, "{metadata: {labels: {team: shop}}}")
	w.delete(deleted)
	successor := w.replace(replaced)
	created := w.pod("created", "")

	// Ready is the watcher's word that the facts are whole, so none of this may need waiting for.
	w.startReady(apiServer.Kubeconfig)
	must(t, errors.Join(w.checkKnown(deleted, false), w.checkKnown(replaced, false)))
	must(t, errors.Join(w.checkKnown(successor, true), w.checkKnown(created, true)))
	if fact, _ := w.fact(labelled); fact.GetLabels()["team"] != "shop" {
		t.Errorf("the new label is missing from %v", fact)
	}
	for object, before := range map[rig.Object]uint64{same: sameAt, noisy: noisyAt} {
		if _, now := w.fact(object); now != before {
			t.Errorf("%s was published again", object.Name)
		}
	}
}

func TestAFactHoldsNoEnvironmentAndFollowsItsObjectToItsEnd(t *testing.T) {
	w := newWatch(t)
	w.startReady(apiServer.Kubeconfig)
	pod := w.create("v1/Pod", "web", "annotations: {example.com/note: hunter2}",
		"spec: {containers: [{name: app, image: app, args: [hunter2], env: [{name: PASSWORD, value: hunter2}]}]}")
	w.awaitKnown(pod, true)
	fact, _ := w.fact(pod)
	if strings.Contains(fact.String(), "hunter2") {
		t.Errorf("the fact has contents: %v", fact)
	}

	// A worker may presume a fact only at a version at which the object had it.
	awaitVersion := func(want string) {
		t.Helper()
		bustest.Eventually(t, func() error {
			version, err := w.planner.AskVersion(t.Context(), fact)
			if err == nil && version != want {
				return fmt.Errorf("the watcher vouches for the fact at version %q, want %q", version, want)
			}
			return err
		})
	}
	w.patch(pod, "{metadata: {annotations: {example.com/note: changed}}}")
	awaitVersion(w.now(pod).GetResourceVersion())
	w.protect(pod)
	awaitVersion("")

	w.delete(pod)
	w.awaitKnown(pod, false)
}

func TestAKindThatIsOutOfReachIsUnsyncedAndNotGone(t *testing.T) {
	w := newWatch(t)
	kept := w.pod("kept", "")
	deleted := w.pod("deleted", "")
	outage := newPodOutage(t)
	service := w.startReady(outage.kubeconfig)
	lookUp := func(pod rig.Object) *pb.ObjectAnswer {
		t.Helper()
		answer, err := w.planner.AskObject(t.Context(), clusterName, &pb.ObjectQuery{Ref: refOf(pod)})
		must(t, err)
		return answer
	}

	outage.begin()
	bustest.Eventually(t, func() error {
		if state := w.kindState(kinds.Pod); state.GetSynced() != nil || state.GetProblem() == "" {
			return fmt.Errorf("the watcher's account of pods is %v", state)
		}
		return nil
	})
	service.Await(t, bus.Starting)
	w.delete(deleted)
	w.awaitKnown(w.statefulSet("other-kind", "app", ""), true)
	must(t, errors.Join(w.checkKnown(kept, true), w.checkKnown(deleted, true)))
	if answer := lookUp(kept); answer.GetProblem() == "" {
		t.Errorf("during the outage, a look-up finds %v", answer)
	}

	outage.end()
	service.Await(t, bus.Ready)
	must(t, errors.Join(w.checkKnown(kept, true), w.checkKnown(deleted, false)))
	if there, gone := lookUp(kept), lookUp(deleted); there.GetObject().GetRef().GetUid() != kept.UID || !gone.GetGone() {
		t.Errorf("after the outage, look-ups find %v and %v", there, gone)
	}
}

func TestAStandbyDoesNotInheritItsPredecessorsWordOnAKind(t *testing.T) {
	w := newWatch(t)
	pod := w.pod("web", "")
	active := w.startReady(apiServer.Kubeconfig)
	outage := newPodOutage(t)
	outage.begin()
	standby := startWatcher(t, w.options, outage.kubeconfig)
	standby.Await(t, bus.Standby)

	active.Stop()
	w.awaitKnown(w.statefulSet("since-the-takeover", "app", ""), true)
	if state := w.kindState(kinds.Pod); state.GetSynced() != nil {
		t.Errorf("the new watcher has never listed pods, and says %v", state)
	}
	must(t, w.checkKnown(pod, true))

	outage.end()
	standby.Await(t, bus.Ready)
}

func TestAWatcherOfAnotherClusterPublishesNothing(t *testing.T) {
	w := newWatch(t)
	elsewhere := &pb.Ref{ApiVersion: "v1", Kind: kinds.Pod, Namespace: w.ns, Name: "web", Uid: "elsewhere"}
	bustest.Put(t, w.planner, &pb.Identity{Cluster: clusterName, Uid: "another"}, &pb.Object{Cluster: clusterName, Ref: elsewhere})
	startWatcher(t, w.options, apiServer.Kubeconfig).Await(t, bus.Refused)
	facts := bustest.Records[*pb.Object](t, w.planner, bus.Objects(clusterName))
	if len(facts) != 1 || facts[0].GetRef().GetUid() != "elsewhere" {
		t.Errorf("the facts are now %v", facts)
	}
}

func TestADeposedWatcherStoresNothingUntilItsNextTerm(t *testing.T) {
	w := newWatch(t)
	trap := bustest.NewTrap(t, w.options, "sexton.state.object.")
	service := startWatcher(t, trap.Options, apiServer.Kubeconfig)
	trap.Await(t)
	must(t, w.planner.Depose(t.Context(), clusterName))
	term := &pb.Term{Service: services.Watcher, Cluster: clusterName}
	_, deposed := bustest.Get(t, w.planner, term)
	trap.Release()

	service.Await(t, bus.Ready)
	_, begun := bustest.Get(t, w.planner, term)
	var sequences []uint64
	must(t, w.planner.EachInState(t.Context(), []bus.Filter{bus.Objects(clusterName)}, func(event bus.Event) {
		sequences = append(sequences, event.Sequence)
	}))
	if first := slices.Min(sequences); begun <= deposed || first < begun {
		t.Errorf("it was deposed at %d, its last term began at %d, and its first fact is at %d", deposed, begun, first)
	}
}
