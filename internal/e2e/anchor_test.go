package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const shipperOwner = "owner: {cluster: management, apiVersion: shipper.booking.com/v1alpha1, " +
	"kind: InstallationTarget, nameLabel: shipper-release}"

// anchorRule applies a rule with no grace for the scene's namespace.
func (s *scene) anchorRule(spec string) {
	s.Helper()
	s.ruleOfKind("AnchorRule", s.ns,
		fmt.Sprintf("{mode: Enforce, grace: 0s, namespaces: [%s], anchor: {uidKey: InstallationTargetUID}, %s}", s.ns, spec))
}

func (s *scene) target(name string) thing {
	s.Helper()
	return s.create("InstallationTarget", name, "", "spec: {clusters: [east, west]}")
}

func (s *scene) anchor(owner thing) thing {
	s.Helper()
	return s.create("ConfigMap", owner.GetName()+"-anchor", "labels: {shipper-release: "+owner.GetName()+"}",
		fmt.Sprintf("data: {InstallationTargetUID: %q}", owner.GetUID()))
}

// installed makes an anchor, and a Secret that it owns.
func (s *scene) installed(owner thing) []thing {
	s.Helper()
	anchor := s.anchor(owner)
	metadata := "labels: {shipper-release: " + owner.GetName() + "}, ownerReferences: [" + anchor.ref() + "]"
	return []thing{anchor, s.create("Secret", owner.GetName(), metadata, "")}
}

func TestTheRightAnchorsGoInEveryCluster(t *testing.T) {
	ownsCluster(t)
	east := newScene(t)
	hub, west := east.in(hubCluster), east.in(edgeCluster)
	owners, installed := map[string]thing{}, map[string][]thing{}
	longest := strings.Repeat("n", 63)
	for _, name := range []string{"before", "deleted", "recreated", "unseen", "moved", "listless", "live", "v1.2.3", longest} {
		owners[name] = hub.target(name)
		installed[name] = append(east.installed(owners[name]), west.installed(owners[name])...)
	}
	owners["before"].delete()
	installed["v1.2.3"][0].patch(fmt.Sprintf("{data: {ballast: %s}}", strings.Repeat("x", 1<<20-len(owners["v1.2.3"].GetUID()))))
	installed["live"][0].patch(fmt.Sprintf(`{data: {InstallationTargetUID: "%s\r\n"}}`, strings.ToUpper(string(owners["live"].GetUID()))))
	lookAlikes := []thing{
		east.create("ConfigMap", "unlabelled-anchor", "", "data: {InstallationTargetUID: former}"),
		east.create("ConfigMap", "settings", "labels: {shipper-release: deleted}", "data: {a: b}"),
		east.create("ConfigMap", "empty-anchor", "labels: {shipper-release: empty}", "data: {InstallationTargetUID: ''}"),
		east.create("ConfigMap", "misnamed-anchor", "labels: {shipper-release: deleted}", "data: {InstallationTargetUID: former}"),
		east.create("Secret", "deleted-anchor", "labels: {shipper-release: deleted}", "stringData: {InstallationTargetUID: former}"),
	}

	east.run("/missing", hub.as("management"), east.as("east"), west.as("west"))
	west.sexton = east.sexton
	preset := strings.NewReplacer("  mode: DryRun", "  mode: Enforce", "grace: 1m", "grace: 500ms", `["*"]`, "["+east.ns+"]").
		Replace(east.cli(0, "mode: DryRun", "preset", "shipper").Stdout)
	east.applyRule(preset)
	west.applyRule(preset)
	east.awaitGone(installed["before"]...)

	owners["deleted"].delete()
	owners["v1.2.3"].delete()
	owners[longest].delete()
	owners["recreated"].delete()
	hub.target("recreated")
	owners["moved"].patch("{spec: {clusters: [west]}}")
	owners["listless"].patch("{spec: {clusters: null}}")
	for _, name := range []string{"deleted", "v1.2.3", longest, "recreated"} {
		east.awaitGone(installed[name]...)
	}
	east.awaitGone(installed["moved"][:2]...)

	east.sexton.Kill()
	owners["unseen"].delete()
	east.restart(east.sexton)
	east.awaitGone(installed["unseen"]...)
	east.awaitIdle()
	east.expectUntouched(slices.Concat(lookAlikes, installed["live"], installed["listless"], installed["moved"][2:])...)
	east.awaitStory("delete deleted waiting Grace", "delete deleted done OwnerGone",
		"delete recreated done OwnerReplaced", "delete moved done ClusterNotListed",
		"delete empty skipped InvalidAnchor", "delete misnamed skipped InvalidAnchor", "delete listless skipped OwnerUnknown")
	east.awaitOutput("It does not exist now, or no rule selects it.", "why", "cm/deleted-anchor", "-n", east.ns, "--cluster", "east")
	if here, there := len(east.changes()), len(west.changes()); here != 7 || there != 6 || len(hub.changes()) > 0 {
		t.Errorf("Sexton made %d writes in the east and %d in the west, and %+v in the hub", here, there, hub.changes())
	}
}

// stall holds back the events of watches, as a slow network or an overloaded API server would.
type stall struct {
	http.ResponseWriter
	gate *sync.RWMutex
}

func (s stall) Write(data []byte) (int, error) {
	s.gate.RLock()
	defer s.gate.RUnlock()
	return s.ResponseWriter.Write(data)
}

func (s stall) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func TestWhileAnOwnerIsUnknownNothingIsDeleted(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats, _ := s.launchCentre()
	hub := s.in(hubCluster)
	crd := rig.CRD{Group: s.ns + ".example.com", Kind: "Release"}
	hub.kubectl(crd.YAML(), "apply", "-f", "-")
	hub.kubectl("", "wait", "crd/"+crd.Name(), "--for", "condition=Established")
	hub.userWith("watcher", "get,list,watch "+readKinds+","+ruleKinds, "get,list,watch "+crd.Name())
	var watches sync.RWMutex
	config := *hub.cluster.Config
	config.Impersonate.UserName = s.ns + "-watcher"
	stalling := s.proxy(&config, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if r.URL.Query().Get("watch") == "true" {
			w = stall{w, &watches}
		}
		apiServer.ServeHTTP(w, r)
	})
	hubWatcher := s.serve(nil, nats, "watcher", "--cluster", "management="+stalling)
	for _, service := range []string{"watcher", "deleter"} { // These have only this cluster's credentials.
		s.serve(nil, nats, service, "--cluster", "app")
	}
	rule := "anchorrule/" + s.ns
	s.anchorRule("owner: {cluster: management, apiVersion: " + crd.Group + "/v1, kind: Release, nameLabel: shipper-release}")
	s.reapRule("", "value: new")
	release := func(name string) thing { return hub.create(crd.Group+"/v1/Release", name, "", "") }
	live := s.anchor(release("live"))
	serve := func(served bool) func() {
		return func() {
			hub.kubectl("", "patch", "crd", crd.Name(), "--type", "json", "-p",
				fmt.Sprintf(`[{"op": "replace", "path": "/spec/versions/0/served", "value": %t}]`, served))
		}
	}
	binding := s.ns + "-watcher-1"
	for _, outage := range []struct {
		name       string
		begin, end func()
		// sign is what the rule's readiness or the queue says once Sexton has noticed.
		sign string
	}{
		{"rights", func() {
			hub.kubectl("", "delete", "clusterrolebinding", binding)
			s.eventually(func() error { return hub.denied(s.ns+"-watcher", "get", crd.Name()) })
		}, func() {
			hub.kubectl("", "create", "clusterrolebinding", binding, "--clusterrole", binding, "--user", s.ns+"-watcher")
		}, "is forbidden"},
		{"unserved", func() {
			serve(false)()
			s.awaitRuleStatus(rule, readiness, "False")
		}, serve(true), "does not serve"},
		{"watcher", hubWatcher.Kill, func() { s.restart(hubWatcher) }, "no watcher is following cluster management"},
		{"server", hub.cluster.StopAPIServer, func() { s.must(hub.cluster.StartAPIServer(t.Context())) },
			"in cluster management: cannot watch"},
	} {
		s.awaitRuleStatus(rule, readiness, "True")
		outage.begin()
		orphan := s.create("ConfigMap", outage.name+"-anchor", "labels: {shipper-release: "+outage.name+"}",
			"data: {InstallationTargetUID: former}")
		s.awaitValue("a sign of the outage "+outage.name, outage.sign, func() string {
			signs := s.kubectl("", "get", rule, "-o", "jsonpath="+readiness) + s.cli(0, "", "queue").Stdout
			if strings.Contains(signs, outage.sign) {
				return outage.sign
			}
			return signs
		})
		s.awaitGone(s.stamped("Service", outage.name, "old")) // Other work goes on, and has overtaken the anchor's delete.
		s.expectUntouched(orphan, live)
		outage.end()
		s.awaitGone(orphan)
	}

	watches.Lock()
	fresh := s.anchor(release("fresh"))
	s.awaitStory("delete fresh skipped OwnerExists")
	watches.Unlock()
	s.awaitValue("the queue", "0", func() string { return fmt.Sprint(len(s.entries("queue"))) })
	s.expectUntouched(fresh, live)
}

// denied returns nil if a user may not do something.
func (s *scene) denied(user, verb, resource string) error {
	if output, _ := s.cluster.Kubectl(s.Context(), "", "auth", "can-i", verb, resource, "--as", user); !strings.HasPrefix(output, "no") {
		return fmt.Errorf("%s may %s %s: %s", user, verb, resource, output)
	}
	return nil
}

func TestAnAnchorThatIsMendedOrRecreatedBeforeItsDeleteSurvives(t *testing.T) {
	ownsCluster(t)
	for name, meddle := range map[string]func(s *scene, anchor, owner thing) thing{
		"mended": func(_ *scene, anchor, owner thing) thing {
			anchor.patch(fmt.Sprintf("{data: {InstallationTargetUID: %s}}", owner.GetUID()))
			return anchor
		},
		"recreated": func(s *scene, anchor, owner thing) thing {
			anchor.delete()
			return s.anchor(owner)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			intercepted := s.runIntercepted()
			s.anchorRule(strings.Replace(shipperOwner, "cluster: management, ", "", 1))
			former := s.target("web")
			anchor := s.anchor(former)
			former.delete()
			s.awaitCaught(intercepted)
			survivor := meddle(s, anchor, s.target("web"))
			intercepted.release <- false
			s.awaitRefusedWrite()
			s.expectUntouched(survivor)
		})
	}
}

// awaitRefusedWrite waits until Sexton is idle after its first write was refused, and demands that it made no other.
func (s *scene) awaitRefusedWrite() {
	s.Helper()
	s.awaitValue("the answers to Sexton's writes", "[409]", func() string {
		var codes []int
		for _, write := range s.changes() {
			codes = append(codes, write.Code)
		}
		return fmt.Sprint(codes)
	})
	s.awaitIdle()
	s.expectWrites()
}

func TestAListOfClustersNeedsAClusterThatWasNamed(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	kept := s.anchor(s.target("web"))
	s.anchorRule(strings.Replace(shipperOwner, "cluster: management", "clustersPath: .spec.clusters", 1))
	s.awaitRuleStatus("anchorrule/"+s.ns, readiness, `False InvalidSpec spec.owner.clustersPath needs this cluster's name`)
	s.anchorRule(shipperOwner)
	s.awaitRuleStatus("anchorrule/"+s.ns, readiness, `False OwnerClusterUnavailable no watcher has reported a cluster called "management"`)
	s.expectUntouched(kept)
}
