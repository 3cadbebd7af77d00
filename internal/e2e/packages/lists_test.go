package packages_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/worker"
)

// configMaps makes ConfigMaps for the length of the test, and returns their names in the order of a list.
func (f *fixture) configMaps(count, size int) (names []string) {
	f.Helper()
	client := apiServer.Client.CoreV1().ConfigMaps(f.ns)
	f.Cleanup(func() {
		must(f.T, client.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	for i := range count {
		names = append(names, fmt.Sprintf("c%03d", i))
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: names[i]}, Data: map[string]string{"a": strings.Repeat("x", size)}}
		_, err := client.Create(f.Context(), object, metav1.CreateOptions{})
		must(f.T, err)
	}
	return names
}

func (f *fixture) expectListed(kubeconfig string, want []string) {
	f.Helper()
	var names []string
	_, err := connect(f.T, kubeconfig).List(f.Context(), kube.Listing{
		Resource:  kube.Resource{Kind: kinds.ConfigMap, Plural: "configmaps", Namespaced: true, Whole: true},
		Namespace: f.ns,
		Begin:     func() { names = nil },
		Each: func(object runtime.Object) error {
			names = append(names, object.(metav1.Object).GetName())
			return nil
		},
	})
	must(f.T, err)
	if !slices.Equal(names, want) {
		f.Fatalf("the list has %q, want %q", names, want)
	}
}

func TestAListEndsWithEachObjectOnceWhateverBefallsItsPages(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	names := f.configMaps(70, 10)
	list := func(t *testing.T, answer hook) *spyProxy {
		t.Helper()
		spy := newSpyProxy(t, "/configmaps", answer)
		(&fixture{T: t, ns: f.ns}).expectListed(spy.kubeconfig, names)
		return spy
	}
	t.Run("small objects get large pages", func(t *testing.T) {
		if seen := list(t, passOn).requests(); len(seen) != 2 || seen[1].Get("limit") != "500" {
			t.Errorf("the requests were %v", seen)
		}
	})
	t.Run("a throttled page is asked for again, no sooner than wanted", func(t *testing.T) {
		spy := list(t, onRequest(2, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { throttle(w, 1) }))
		if seen := spy.requests(); spy.lists() != 1 || len(seen) != 3 || seen[2].at.Sub(seen[1].at) < time.Second {
			t.Errorf("the requests were %v", seen)
		}
	})
	t.Run("the first page is cut short", func(t *testing.T) { list(t, onRequest(1, cutShort)) })
	t.Run("a later page is cut short", func(t *testing.T) {
		if spy := list(t, onRequest(2, cutShort)); spy.lists() != 1 {
			t.Errorf("the requests were %v", spy.requests())
		}
	})
	t.Run("every continue token has expired", func(t *testing.T) {
		spy := list(t, func(_ int, w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
			if r.URL.Query().Has("continue") {
				refuse(w, http.StatusGone, metav1.StatusReasonExpired)
			} else {
				apiServer.ServeHTTP(w, r)
			}
		})
		if seen := spy.requests(); len(seen) != 3 || seen[2].Has("limit") {
			t.Errorf("the requests were %v", seen)
		}
	})
}

func TestLargeObjectsGetSmallPages(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	spy := newSpyProxy(t, "/configmaps", passOn)
	f.expectListed(spy.kubeconfig, f.configMaps(51, 100_000))
	if limit, _ := strconv.Atoi(spy.requests()[1].Get("limit")); limit < 50 || limit > 100 {
		t.Errorf("after objects of 100 kB, a page has %d", limit)
	}
}

func TestAWatchResumesWithoutAListAndItsProblemIsThePresentOne(t *testing.T) {
	w := newWatch(t)
	var refusal atomic.Pointer[metav1.Status]
	spy := newSpyProxy(t, "/pods", func(_ int, rw http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if status := refusal.Load(); status != nil {
			refuse(rw, int(status.Code), status.Reason)
		} else {
			apiServer.ServeHTTP(rw, r)
		}
	})
	refuseWith := func(code int32, reason metav1.StatusReason) {
		t.Helper()
		refusal.Store(&metav1.Status{Code: code, Reason: reason})
		spy.server.CloseClientConnections()
		bustest.Eventually(t, func() error {
			if state := w.kindState(kinds.Pod); state.GetSynced() != nil || state.GetProblem() != string(reason) {
				return fmt.Errorf("the watcher's account of pods is %v, want %s", state, reason)
			}
			return nil
		})
	}
	deleted := w.pod("deleted", "")
	service := w.startReady(spy.kubeconfig)

	refuseWith(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
	refuseWith(http.StatusInternalServerError, metav1.StatusReasonInternalError)
	w.delete(deleted)
	created := w.pod("created", "")
	refusal.Store(nil)
	service.Await(t, bus.Ready)
	w.awaitKnown(deleted, false)
	w.awaitKnown(created, true)
	if spy.lists() != 1 {
		t.Errorf("the requests were %v", spy.requests())
	}
	refuseWith(http.StatusForbidden, metav1.StatusReasonForbidden)
}

func TestAWatchDoesNotResumeOnAnAPIServerThatHasGoneBack(t *testing.T) {
	w := newWatch(t)
	var down atomic.Bool
	spy := newSpyProxy(t, "/pods", func(_ int, rw http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		switch {
		case r.URL.Query().Get("limit") == "1":
			down.Store(false)
			_, _ = fmt.Fprint(rw, `{"metadata": {"resourceVersion": "1"}, "items": []}`)
		case down.Load():
			refuse(rw, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
		default:
			apiServer.ServeHTTP(rw, r)
		}
	})
	w.startReady(spy.kubeconfig)
	down.Store(true)
	spy.server.CloseClientConnections()
	bustest.Eventually(t, func() error {
		if spy.lists() < 2 {
			return errors.New("pods have not been listed anew")
		}
		return nil
	})
}

func TestAListThatOutlastsItsVersionIsMadeAgainInOneAnswer(t *testing.T) {
	w := newWatch(t)
	var unpaged atomic.Bool
	hurry := make(chan struct{})
	spy := newSpyProxy(t, "/pods", func(_ int, rw http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		switch query := r.URL.Query(); {
		case query.Has("watch") && !unpaged.Load():
			refuse(rw, http.StatusGone, metav1.StatusReasonExpired)
			return
		case query.Has("limit"):
			select {
			case <-hurry:
			case <-r.Context().Done():
			}
		default:
			unpaged.Store(true)
		}
		apiServer.ServeHTTP(rw, r)
	})
	service := startWatcher(t, w.options, spy.kubeconfig)
	bustest.Eventually(t, func() error {
		if state := w.kindState(kinds.Pod); state.GetListingSince() == nil || len(spy.requests()) == 0 {
			return fmt.Errorf("the watcher's account of pods is %v", state)
		}
		return nil
	})
	close(hurry)
	service.Await(t, bus.Ready)
	if state := w.kindState(kinds.Pod); state.GetListingSince() != nil {
		t.Errorf("the list has ended, and the watcher says %v", state)
	}
}

func TestRulesThatAreNotFoundAreUnknownWhileTheirCRDIsThere(t *testing.T) {
	t.Parallel()
	for _, kind := range jobs.RuleKinds.Names() {
		notFound := func(_ int, w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) }
		spy := newSpyProxy(t, "/"+kube.Known(kind).Plural, notFound)
		if set, err := live.NewReader(connect(t, spy.kubeconfig)).Rules(t.Context(), kind, ""); !errors.Is(err, kube.ErrDiscovery) {
			t.Errorf("%s: got %v and %v", kind, set, err)
		}
	}
}

func TestAWorkerWaitsAsLongAsTheAPIServerAsks(t *testing.T) {
	const seconds = 2
	for name, handler := range map[string]worker.Handler{
		"with the error": deletePod,
		"with words of its own": func(ctx context.Context, attempt worker.Attempt) worker.Result {
			if _, err := attempt.Live.Object(ctx, attempt.Command.GetTarget()); err != nil {
				return worker.Wait(ledger.Say(ledger.Waiting, ledger.OwnerUnknown, "%v", err))
			}
			return succeed(ctx, attempt)
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLoop(t)
			spy := newSpyProxy(t, "/pods/web", func(n int, w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
				if n == 1 {
					throttle(w, seconds)
				} else {
					apiServer.ServeHTTP(w, r)
				}
			})
			w := &worker.Worker{
				Config:  worker.Config{Concurrency: 1, MaxAttempts: maxAttempts, RetryDelay: time.Millisecond},
				Name:    services.Deleter,
				Handler: handler,
				Bus:     bustest.Connect(t, l.options, services.Deleter),
				Cluster: connect(t, spy.kubeconfig),
				Log:     bustest.Log,
			}
			bustest.Run(t, w.Bus, clusterName, w.Run)
			awaitOutcome(t, l.planner, l.issue("web"), succeeded)
			if seen := spy.requests(); seen[1].at.Sub(seen[0].at) < seconds*time.Second {
				t.Errorf("it tried again after %s", seen[1].at.Sub(seen[0].at))
			}
		})
	}
}
