package planner_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/registry"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/planner"
)

// listedRepository is a registry's one repository. It has a list of tags, but no manifests.
type listedRepository struct {
	*fixture
	name  string
	fails atomic.Bool

	mu    sync.Mutex
	lists []time.Time
}

func (f *fixture) startRepository() *listedRepository {
	r := &listedRepository{fixture: f}
	mux := http.NewServeMux()
	mux.HandleFunc("/v2/{$}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/v2/web/tags/list", func(w http.ResponseWriter, _ *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.lists = append(r.lists, time.Now())
		if r.fails.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = w.Write([]byte(`{"tags": ["1.10.0", "1.4.0", "1.4.1", "1.9.0", "2.0.0"]}`))
	})
	server := httptest.NewServer(mux)
	f.Cleanup(server.Close)
	r.name = server.Listener.Addr().String() + "/web"
	return r
}

func (r *listedRepository) listTimes() []time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lists
}

// follow stores a Deployment that has a tag of the repository, and polls for its versions.
func (r *listedRepository) follow(number int, policy, tag, poll string) {
	r.Helper()
	deployment := generate(10*number, 10)[0].(*pb.Object)
	image := r.name + ":" + tag
	deployment.Annotations = map[string]string{annotation.Follow: policy, annotation.Poll: poll}
	deployment.GetWorkload().Containers = []*pb.Container{{Name: "app", Image: image, Tag: image, PullPolicy: "Always"}}
	bustest.Put(r.T, r.watcher, deployment)
}

// awaitRecord waits until the list's record has these selections and this problem. It returns the record's sequence.
func (r *listedRepository) awaitRecord(selections, problem string) (sequence uint64) {
	r.Helper()
	bustest.Eventually(r.T, func() error {
		var list *pb.Tag
		list, sequence = bustest.Get(r.T, r.watcher, &pb.Tag{Image: imagename.ListOf(r.name)})
		var got []string
		for _, selection := range list.GetSelections() {
			got = append(got, selection.GetPresent()+">"+selection.GetHighest())
		}
		gotProblem := list.GetLookUp().GetProblem()
		if strings.Join(got, " ") != selections || !strings.Contains(gotProblem, problem) || problem == "" && gotProblem != "" {
			return fmt.Errorf("the record is %v, want %q and the problem %q", list, selections, problem)
		}
		return nil
	})
	return sequence
}

func (r *listedRepository) awaitLists(count int) {
	r.Helper()
	bustest.Eventually(r.T, func() error {
		if got := len(r.listTimes()); got < count {
			return fmt.Errorf("%d of %d lists have come", got, count)
		}
		return nil
	})
}

func (r *listedRepository) startPolling() {
	b := bustest.Connect(r, r.options, services.Planner)
	p := &planner.Planner{
		Bus: b, Layout: bus.Layout{Retention: time.Hour}, TagRetention: tagRetention, Registry: registry.New(nil), Log: bustest.Log,
	}
	bustest.Run(r.T, b, "", p.Run)
}

func TestOneListServesAllSelectionsAndANewOneBringsOnTheNextButNotInATightLoop(t *testing.T) {
	r := newFixture(t).startRepository()
	for number := 1; number <= 6; number++ {
		r.follow(number, "semver:^1.4", "1.4.0", "1h")
	}
	r.follow(7, "semver:^1.4", "1.10.0", "1h")
	r.follow(8, "semver:~1.4", "1.4.0", "1h")
	r.startHeartbeat(r.watcher, bus.Ready)
	r.startPolling()
	const first = "1.10.0> 1.4.0>1.10.0 1.4.0>1.4.1"
	r.awaitRecord(first, "")
	if lists := len(r.listTimes()); lists != 1 {
		t.Errorf("it took %d lists", lists)
	}

	r.fails.Store(true)
	r.follow(7, "semver:^1.4", "1.9.0", "1h")
	r.awaitRecord(first, "answered 503")
	r.fails.Store(false)
	r.awaitRecord("1.4.0>1.10.0 1.9.0>1.10.0 1.4.0>1.4.1", "")
	lists := r.listTimes()
	for i, list := range lists[1:] {
		if gap := list.Sub(lists[i]); gap < time.Second {
			t.Errorf("a list came %s after the last", gap)
		}
	}
}

func TestAPollThatFindsNothingNewStoresNothingAndAListExpiresOnceNobodyFollowsIt(t *testing.T) {
	r := newFixture(t).startRepository()
	r.follow(1, "semver:^1.4", "1.10.0", "1s")
	r.startHeartbeat(r.watcher, bus.Ready)
	r.startPolling()
	stored := r.awaitRecord("1.10.0>", "")
	r.awaitLists(3)
	if now := r.awaitRecord("1.10.0>", ""); now != stored {
		t.Errorf("the record was stored at %d, and again at %d", stored, now)
	}

	deployment := generate(10, 10)[0].(*pb.Object)
	bustest.Put(t, r.watcher, deployment)
	r.awaitTags()
}
