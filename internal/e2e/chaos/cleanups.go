package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The scenarios in this file make work for the clean-up job, with one rule each.

const (
	// cleanupFor is the `for` of those rules. It is longer than a delete takes on a busy machine, so that an early one shows.
	cleanupFor = 5 * time.Second
	// keptNewest is how many of each series the rule called surplus spares.
	keptNewest = 2
)

// cleanUpAfter has the judge expect a subject's delete, no sooner than so long from now. It is called before the cause is made.
func (s *subject) cleanUpAfter(wait time.Duration) *subject {
	s.actions = []string{"delete"}
	s.gone = true
	s.notBefore = time.Now().Add(wait)
	return s
}

// failedPods has a pod fail that has no retries left. It must go, and no sooner than `for` after that.
func (m *maker) failedPods(choices) {
	m.rule = failedRule
	pending := func(name, annotations string) rig.Object {
		return m.make(m.Cluster, "v1", "Pod", name, "labels: {cleaned: failed}, annotations: {"+annotations+"}", idlePod)
	}
	fail := func(pod rig.Object) rig.Object {
		m.do(func() error { return pod.Patch(m.ctx, "{status: {phase: Failed}}", "status") })
		return pod
	}
	const spent = "retries: '0'"
	fail(m.expect(&subject{Object: pending(m.name("failed"), spent)}).cleanUpAfter(cleanupFor).Object)

	m.expect(&subject{Object: pending(m.name("pending"), spent)})
	m.expect(&subject{Object: fail(pending(m.name("retrying"), "retries: '1'"))})
	m.expect(&subject{Object: fail(pending(m.name("garbled"), "retries: none"))}) // The expression fails on this one.
	m.expect(&subject{Object: fail(pending(m.name("kept"), spent+", sexton.dev/ttl: forever"))})

	name := m.name("retried")
	m.trap(name, func() rig.Object { return fail(pending(name, spent)) }, patching("{metadata: {annotations: {retries: '1'}}}"))
}

// user is a way to use a ConfigMap.
type user struct {
	// role names the ConfigMap, and reason is why Sexton keeps it.
	role, reason     string
	apiVersion, kind string
	// spec has a verb for the ConfigMap's name.
	spec string
}

const mountingPod = "spec: {schedulerName: none, containers: [{name: app, image: app}], volumes: [{name: v, configMap: {name: %[1]s}}]}"

var users = []user{
	{"mounted", ledger.InUse, "v1", "Pod", mountingPod},
	{"dormant", ledger.InUse, "apps/v1", "Deployment",
		"spec: {replicas: 0, selector: {matchLabels: {of: %[1]s}}, template: {metadata: {labels: {of: %[1]s}}, " + mountingPod + "}}"},
	{"mentioned", ledger.Mentioned, "example.com/v1", "Widget", "spec: {settings: {from: %[1]s}}"},
}

// disuse makes a ConfigMap that nothing uses, one for each of the users, and one that loses its user a little later.
func (m *maker) disuse(choice choices) {
	m.rule = unusedRule
	configMap := func(name string) rig.Object {
		return m.make(m.Cluster, "v1", "ConfigMap", name, "labels: {cleaned: unused}", "")
	}
	used := func(role string, u user) (*subject, rig.Object) {
		name := m.name(role)
		by := m.make(m.Cluster, u.apiVersion, u.kind, m.name("user"), "", fmt.Sprintf(u.spec, name))
		return m.expect(&subject{Object: configMap(name)}), by
	}
	unused := (&subject{}).cleanUpAfter(cleanupFor)
	unused.Object = configMap(m.name("unused"))
	m.expect(unused)
	for _, u := range users {
		used(u.role, u)
	}

	u := users[choice.among(len(users))]
	forsaken, by := used("forsaken", u)
	wait := cleanupFor
	if u.reason == ledger.Mentioned {
		wait = 0 // No fact shows a mention, so a bus that loses its data also forgets that there was one.
	}
	m.begin("the last use of "+forsaken.Name, nil).then(
		// Sexton cannot count from the end of a use that came and went while a fault kept it from watching.
		func() error { return m.checkKept(forsaken.Object, u.reason) },
		waitFor(time.Duration(choice.among(4))*time.Second),
		do(func() { forsaken.cleanUpAfter(wait) }),
		func() error { return by.DeleteName(m.ctx) },
		m.tally(UsesEnded),
	)
}

// checkKept asks `why` whether an object is kept for a reason.
func (m *maker) checkKept(object rig.Object, reason string) error {
	return m.call(func(ctx context.Context, client api) error {
		ref := &pb.Ref{ApiVersion: object.APIVersion, Kind: object.Kind, Namespace: namespace, Name: object.Name}
		why, err := client.Why(ctx, &pb.WhyRequest{Cluster: "app", Object: ref})
		if err == nil && !slices.ContainsFunc(why.GetNow(), func(entry *pb.Entry) bool { return entry.GetReason() == reason }) {
			return fmt.Errorf("%s is not shown as %s, but as %v", object.Name, reason, why.GetNow())
		}
		return err
	})
}

// surplus adds to a series of ConfigMaps, whose oldest must go once enough newer ones are there, and not before.
func (m *maker) surplus(choice choices) {
	m.rule = surplusRule
	// Within one second the names say which is newer, so they have to sort as the serial does.
	member := func(series, state string) rig.Object {
		m.serial++
		name := fmt.Sprintf("snapshot-%06d", m.serial)
		return m.make(m.Cluster, "v1", "ConfigMap", name, "labels: {cleaned: surplus, series: "+series+"}", "data: {state: "+state+"}")
	}
	for range keptNewest + 1 + choice.among(2) {
		if len(m.newest) == keptNewest {
			displaced := m.newest[0]
			displaced.cleanUpAfter(max(0, cleanupFor-time.Since(displaced.made))) // Its `for` has run while it was spared.
			m.newest = m.newest[1:]
		}
		m.newest = append(m.newest, m.expect(&subject{Object: member("main", "complete")}))
	}
	m.expect(&subject{Object: member("main", "partial")}) // The rule does not hold of it, so it displaces nothing.
	m.expect(&subject{Object: member(m.name("own"), "complete")})
}
