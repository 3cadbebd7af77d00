package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sexton-dev/sexton/internal/bus"
)

func TestReadinessAsksEachComponentOnceAndListsEachProblemOnce(t *testing.T) {
	asked := 0
	down := func() health {
		asked++
		return health{problem: "NATS is down"}
	}
	p := probes{services: []component{
		{User: bus.User{Service: "planner"}, health: down},
		{User: bus.User{Service: "watcher", Cluster: "eu"}, health: down},
	}}
	response := httptest.NewRecorder()
	p.readyz(response, nil)
	const want = "not ready: planner, watcher of eu\nNATS is down\n"
	if response.Code != http.StatusServiceUnavailable || response.Body.String() != want || asked != 2 {
		t.Errorf("after %d questions the answer is %d %q", asked, response.Code, response.Body)
	}
}
