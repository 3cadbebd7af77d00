package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// soakAcross leaves time to kill and restart the services within it.
const soakAcross = 8 * time.Second

// stagedCluster is a cluster with one Deployment, whose services reach it through a proxy.
type stagedCluster struct {
	*scene
	name               string
	web                rig.App
	watcher, restarter *rig.Process

	proxy   *httptest.Server
	isCut   atomic.Bool
	isHung  atomic.Bool
	nextHit atomic.Pointer[writeTrap]
}

// writeTrap stops Sexton's next write of the Deployment, and never answers it.
type writeTrap struct {
	// lands says whether the API server carries the write out.
	lands  bool
	sprung atomic.Bool
}

// twoStages is staging and production, with each service in a process of its own.
type twoStages struct {
	*scene
	staging, production *stagedCluster
	planner             *rig.Process
}

func newTwoStages(t *testing.T) *twoStages {
	t.Helper()
	s := newScene(t)
	nats, planner := s.launchCentre()
	edge := s.in(edgeCluster)
	node, err := sandbox.StartSimulatedNode(t.Context(), edge.cluster, s.lab.Registry)
	s.must(err)
	t.Cleanup(node.Stop)
	edge.lab = &rig.Rig{Dir: s.lab.Dir, Binary: s.lab.Binary, Cluster: edge.cluster, Registry: s.lab.Registry, Node: node}

	p := &twoStages{scene: s, planner: planner}
	s.push(p.version("1.4.0"), "v1")
	p.staging, p.production = edge.staged("staging", p.version("1.4.0"), nats), s.staged("production", p.version("1.4.0"), nats)
	const both = `follow: "semver:^1.4", onStall: Rollback, `
	p.staging.rule(both + "timeout: 12s")
	p.production.rule(both + fmt.Sprintf("after: {rule: %s, cluster: staging, soak: %s}", s.ns, soakAcross))
	p.awaitAllReady()
	return p
}

func (s *scene) staged(name, image string, nats *rig.Process) *stagedCluster {
	s.Helper()
	c := &stagedCluster{scene: s, name: name, web: s.deploy(rig.App{Name: "web", Image: image, Policy: cached})}
	apiServer := s.reverseProxy(s.cluster.Config)
	c.proxy = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { c.forward(w, r, apiServer) }))
	s.Cleanup(c.proxy.Close)
	through := "--cluster=" + name + "=" + s.kubeconfigFor(c.proxy.URL)
	c.watcher, c.restarter = s.serve(nil, nats, "watcher", through), s.serve(nil, nats, "restarter", through)
	return c
}

func (c *stagedCluster) forward(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	for c.isHung.Load() && c.Context().Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
	if c.isCut.Load() {
		panic(http.ErrAbortHandler)
	}
	var trap *writeTrap
	if c.isChange(r) && r.URL.Query().Has("fieldManager") {
		trap = c.nextHit.Swap(nil)
	}
	if trap == nil {
		apiServer.ServeHTTP(w, r)
		return
	}
	if trap.lands {
		apiServer.ServeHTTP(httptest.NewRecorder(), r)
	} else {
		// Only once the body has been read does the server notice that its client has gone.
		_, _ = io.Copy(io.Discard, r.Body)
	}
	trap.sprung.Store(true)
	<-r.Context().Done()
}

func (p *twoStages) version(tag string) string { return strings.TrimSuffix(p.image, "dev") + tag }

// release pushes a build under a tag, announces it, and returns what `notify` was given.
func (p *twoStages) release(tag, build string) string {
	p.Helper()
	reference := p.version(tag) + "@" + p.push(p.version(tag), build)
	p.cli(0, "", "notify", reference)
	return reference
}

func (p *twoStages) awaitAllReady() {
	p.Helper()
	for _, c := range []*stagedCluster{p.staging, p.production} {
		p.awaitCluster(c.name, true)
	}
}

// crash does kill -9 to the planner and to both clusters' services, calls meanwhile, and starts them again.
func (p *twoStages) crash(meanwhile func()) {
	p.Helper()
	all := []*rig.Process{p.staging.restarter, p.production.restarter, p.planner, p.staging.watcher, p.production.watcher}
	for _, process := range all {
		process.Kill()
	}
	meanwhile()
	for _, process := range all {
		p.must(process.Start(p.Context()))
	}
}

// crashAroundWrite crashes while a write is on its way to the API server, and again once its next attempt has been carried out.
// The caller has set the first trap, before it caused the write.
func (p *twoStages) crashAroundWrite(c *stagedCluster, first *writeTrap) {
	p.Helper()
	var second *writeTrap
	c.awaitSprung(first)
	p.crash(func() { second = c.trap(true) })
	c.awaitSprung(second)
	p.crash(func() {})
}

func (c *stagedCluster) trap(lands bool) *writeTrap {
	trap := &writeTrap{lands: lands}
	c.nextHit.Store(trap)
	return trap
}

func (c *stagedCluster) awaitSprung(trap *writeTrap) {
	c.Helper()
	c.eventually(func() error {
		if !trap.sprung.Load() {
			return errors.New("no write has come for " + c.name)
		}
		return nil
	})
}

// soakEnds waits until the cluster runs a build, and returns when it will have done so for the soak.
func (c *stagedCluster) soakEnds(build string) time.Time {
	c.Helper()
	c.awaitBuild(build, c.web)
	conditions := c.pods(c.web)[0].Status.Conditions
	i := slices.IndexFunc(conditions, func(condition corev1.PodCondition) bool { return condition.Type == corev1.PodReady })
	return conditions[i].LastTransitionTime.Add(soakAcross)
}

// expectMoves demands that the audit log has so many writes of Sexton's, the last of them no earlier than a time.
func (c *stagedCluster) expectMoves(want int, notBefore time.Time) {
	c.Helper()
	writes := slices.DeleteFunc(c.changes(), func(w sandbox.Write) bool { return w.Code != http.StatusOK })
	if len(writes) != want || writes[want-1].Time.Before(notBefore) {
		c.Fatalf("want %d writes to %s, the last after %v; got %+v", want, c.name, notBefore, writes)
	}
}

// expectEverRan demands that the Deployment has had just these tags.
func (c *stagedCluster) expectEverRan(want ...string) {
	c.Helper()
	var tags []string
	for image := range strings.FieldsSeq(c.kubectl("", "get", "replicasets", "-o", "jsonpath={..image}")) {
		name, _, _ := strings.Cut(image, "@")
		tags = append(tags, name[strings.LastIndex(name, ":")+1:])
	}
	if !slices.Equal(slices.Compact(sorted(tags)), sorted(want)) {
		c.Fatalf("%s has had %q, want %q", c.name, tags, want)
	}
}

func TestStagesKeepTheirOrderAcrossClustersThroughAKillAtEachStep(t *testing.T) {
	ownsCluster(t)
	p := newTwoStages(t)
	staging, production := p.staging, p.production

	toStaging, toProduction := staging.trap(false), production.trap(false)
	var good string
	p.crash(func() {
		good = p.release("1.10.0", "good")
		for _, tag := range []string{"1.9.0", "2.0.0", "1.11.0-rc.1"} {
			p.release(tag, tag)
		}
	})
	p.crashAroundWrite(staging, toStaging) // The second of these crashes lasts into the soak.
	soaked := staging.soakEnds("good")
	p.awaitOutput("AwaitingStage", "queue")
	p.crash(func() {})
	p.crashAroundWrite(production, toProduction)
	p.cli(0, "2 workloads ready", "notify", "--wait", good)
	production.expectBuild("good", production.web)
	staging.expectMoves(1, time.Time{})
	production.expectMoves(1, soaked)

	move := staging.trap(true)
	broken := p.release("1.12.0", "broken")
	staging.awaitSprung(move)
	var rollback *writeTrap
	p.crash(func() { rollback = staging.trap(false) })
	p.crashAroundWrite(staging, rollback)
	p.cli(1, "RolledBack", "notify", "--wait", broken)
	staging.awaitBuild("good", staging.web)

	p.crash(func() {})
	p.awaitAllReady()
	p.awaitIdle()
	staging.expectMoves(3, time.Time{})
	production.expectMoves(1, soaked)
	staging.expectEverRan("1.4.0", "1.10.0", "1.12.0")
	production.expectEverRan("1.4.0", "1.10.0")
	story := p.story()
	for line, want := range map[string]int{"refresh web done Refreshed": 2, "refresh web failed RolledBack": 1} {
		if count(story, func(got string) bool { return got == line }) != want {
			t.Errorf("the ledger has not %d of %q: %q", want, line, story)
		}
	}
}

func TestProductionWaitsWhileTheStagingClusterIsUnreachable(t *testing.T) {
	ownsCluster(t)
	p := newTwoStages(t)
	staging, production := p.staging, p.production
	cut := func() {
		staging.isCut.Store(true)
		staging.proxy.CloseClientConnections()
	}
	outages := []struct {
		tag, shown string
		begin, end func()
	}{
		{"1.5.0", "is silent", staging.watcher.Kill, func() { p.must(staging.watcher.Start(t.Context())) }},
		{"1.6.0", "is not following", cut, func() { staging.isCut.Store(false) }},
		{"1.7.0", "has stopped answering", func() { staging.isHung.Store(true) }, func() { staging.isHung.Store(false) }},
	}
	for i, outage := range outages {
		p.release(outage.tag, outage.tag)
		soaked := staging.soakEnds(outage.tag)
		// The soak then runs out while the last heartbeat of the watcher still counts.
		time.Sleep(time.Until(soaked.Add(-2 * time.Second)))
		outage.begin()
		if time.Now().After(soaked) {
			t.Fatal("the soak was over before the outage began")
		}
		p.awaitOutput(outage.shown, "queue")
		time.Sleep(time.Until(soaked.Add(2 * time.Second))) // Nothing is to happen, so there is nothing to wait for but the time.
		p.restart(p.planner)
		p.awaitOutput("AwaitingStage", "queue")

		ended := time.Now()
		outage.end()
		production.awaitBuild(outage.tag, production.web)
		production.expectMoves(i+1, ended)
	}
}
