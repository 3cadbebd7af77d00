package packages_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/services"
)

func TestAShortInterruptionOfTheBusCostsAWatcherNoList(t *testing.T) {
	w := newWatch(t)
	link := bustest.NewLink(t, w.options)
	startWatcher(t, link.Options, apiServer.Kubeconfig).Await(t, bus.Ready)
	listed := w.kindState(kinds.Namespace).GetSynced()

	link.Down()
	during := w.pod("during", "")
	link.Blip(t, 5)
	w.awaitKnown(during, true)
	if now := w.kindState(kinds.Namespace).GetSynced(); !proto.Equal(now, listed) {
		t.Errorf("namespaces were listed at %v, and again at %v", listed, now)
	}
}

func TestAnObjectThatNoMessageHoldsIsKnownAsOneToLeaveAlone(t *testing.T) {
	t.Parallel()
	node, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, MaxPayload: 128 << 10,
	})
	must(t, err)
	node.Start()
	t.Cleanup(func() {
		node.Shutdown()
		node.WaitForShutdown()
	})
	if !node.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	w := &watch{fixture: newFixture(t), options: bus.Options{URL: node.ClientURL()}}
	w.planner = bustest.Connect(t, w.options, services.Planner)
	bustest.Prepare(t, w.planner)

	var labels []string
	for i := range 1200 {
		labels = append(labels, fmt.Sprintf("k%062d: %s", i, strings.Repeat("v", 63)))
	}
	const owner = "ownerReferences: [{apiVersion: example.com/v1, kind: Pool, uid: u, controller: true, name: %s}]"
	labelled := w.pod("labelled", "labels: {"+strings.Join(labels, ", ")+"}")
	owned := w.pod("owned", fmt.Sprintf(owner, strings.Repeat("n", 1100<<10)))
	w.startReady(apiServer.Kubeconfig)
	for _, pod := range []rig.Object{labelled, owned} {
		if fact, _ := w.fact(pod); fact.GetAnnotations()[annotation.Protect] != annotation.TooLarge {
			t.Errorf("the fact of %s is %.1000v", pod.Name, fact)
		}
		w.delete(pod)
	}
}
