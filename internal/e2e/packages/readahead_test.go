package packages_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/worker"
	"github.com/sexton-dev/sexton/services/deleter"
)

// readsOfAFlood is more single reads than it takes to have a namespace listed ahead.
const readsOfAFlood = 130

// readAsInAFlood reads an object so often that those which the selector selects are listed ahead.
func readAsInAFlood(ctx context.Context, reader *live.Reader, object rig.Object, selector string) error {
	for found := 0; found < readsOfAFlood; {
		read, err := reader.RecentTarget(ctx, refOf(object), selector)
		if err != nil {
			return err
		}
		if read != nil { // The API server's cache may not have a new object yet.
			found++
		}
	}
	return nil
}

func TestAnObjectThatChangedAfterItWasListedAheadIsJudgedAgain(t *testing.T) {
	var changes sync.Map
	// afterListing has the change made only once the worker has listed the target ahead.
	afterListing := func(change func(*fixture, rig.Object)) func(*fixture, rig.Object) {
		return func(f *fixture, target rig.Object) {
			other := f.configMap("other", "")
			changes.Store(target.UID, func(ctx context.Context, reader *live.Reader) {
				if err := readAsInAFlood(ctx, reader, other, "app=fn"); err != nil {
					t.Error(err)
				}
				change(f, target)
			})
		}
	}
	handle := func(ctx context.Context, attempt worker.Attempt) worker.Result {
		if change, isFirst := changes.LoadAndDelete(attempt.Command.GetTarget().GetUid()); isFirst {
			change.(func(context.Context, *live.Reader))(ctx, attempt.Live)
		}
		return deleter.Handle(ctx, attempt)
	}
	deleted := []string{"delete it"}
	runTrials(t, services.Deleter, handle, map[string]trial{
		"unchanged": {prepare: leftOver, change: afterListing(func(*fixture, rig.Object) {}), outcome: "done OldInstance", writes: deleted},
		"edited":    {prepare: leftOver, change: afterListing(harmlessEdit), outcome: "done OldInstance", writes: deleted},
		"gone":      {prepare: leftOver, change: afterListing(deleteTarget), outcome: "skipped AlreadyGone"},
		"replaced":  {prepare: leftOver, change: afterListing(replaceTarget), outcome: "skipped AlreadyGone"},
		"protected": {prepare: leftOver, change: afterListing(protectTarget), outcome: "waiting Protected"},
		"stamped anew": {
			prepare: leftOver, change: afterListing(editTarget("{metadata: {annotations: {instance: new}}}")), outcome: unwanted,
		},
	})
}

func TestAnObjectThatWasListedAheadIsWholeAndServesOneRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	it, reader := f.configMap("it", "labels: {app: fn}"), live.NewReader(connect(t, apiServer.Kubeconfig))
	must(t, readAsInAFlood(t.Context(), reader, f.configMap("other", ""), "app=fn"))
	f.patch(it, "{data: {a: changed}}")
	listed, err := reader.RecentTarget(t.Context(), refOf(it), "app=fn")
	must(t, err)
	if !reflect.DeepEqual(listed.Whole, it.Made) {
		t.Errorf("the list has %v, want %v", listed.Whole, it.Made)
	}
	bustest.Eventually(t, func() error {
		again, err := reader.RecentTarget(t.Context(), refOf(it), "app=fn")
		if err == nil && again.Fact().GetResourceVersion() == it.Made.GetResourceVersion() {
			return errors.New("a further read has the old version too")
		}
		return err
	})
}

func TestWithoutTheRightToListEachObjectIsReadOnItsOwn(t *testing.T) {
	t.Parallel()
	spy := newSpyProxy(t, "/configmaps", func(_ int, w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
	})
	must(t, readAsInAFlood(t.Context(), live.NewReader(connect(t, spy.kubeconfig)), newFixture(t).configMap("it", ""), ""))
	if lists := len(spy.requests()); lists != 1 {
		t.Errorf("%d lists were tried, want 1", lists)
	}
}

func TestAnAnswerThatIsNoObjectIsAnErrorThatDoesNotQuoteIt(t *testing.T) {
	t.Parallel()
	it := newFixture(t).configMap("garbled", "")
	for _, body := range []string{"", "private", `{"private": 1}`} {
		spy := newSpyProxy(t, "/garbled", func(_ int, w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprint(w, body)
		})
		reader := live.NewReader(connect(t, spy.kubeconfig))
		for range readsOfAFlood {
			if _, err := reader.RecentTarget(t.Context(), refOf(it), "app=fn"); err == nil || strings.Contains(err.Error(), "private") {
				t.Fatalf("the answer %q gave the error %v", body, err)
			}
		}
	}
}

func TestAPageOfDocumentsFailsIfItIsTooLarge(t *testing.T) {
	t.Parallel()
	f, cluster := newFixture(t), connect(t, apiServer.Kubeconfig)
	configMaps := apiServer.Client.CoreV1().ConfigMaps(f.ns)
	for i := range 9 {
		large := &corev1.ConfigMap{Data: map[string]string{"a": strings.Repeat("x", 1000<<10)}}
		large.Name = fmt.Sprint("large-", i)
		_, err := configMaps.Create(t.Context(), large, metav1.CreateOptions{})
		must(t, err)
	}
	t.Cleanup(func() { // The watchers of other tests would list them.
		must(t, configMaps.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	resource, err := cluster.Resolve(t.Context(), kinds.ConfigMap)
	must(t, err)
	listing := kube.Listing{Resource: resource, Namespace: f.ns}
	if page, err := cluster.ListDocuments(t.Context(), listing, "", 9); err == nil {
		t.Errorf("got a page of %d", len(page.ByUID))
	}
	first, err := cluster.ListDocuments(t.Context(), listing, "", 5)
	must(t, err)
	last, err := cluster.ListDocuments(t.Context(), listing, first.Continue, 5)
	if err != nil || len(first.ByUID) != 5 || len(last.ByUID) != 4 || last.Continue != "" {
		t.Errorf("smaller pages have %d and %d, and go on at %q: %v", len(first.ByUID), len(last.ByUID), last.Continue, err)
	}
}
