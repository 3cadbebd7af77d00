package chaos

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// Each scenario in this file makes work for one job, decoys that look like that work, and a trap.

// orphans makes a pod that the pool must adopt, and has one that was adopted earlier stray.
func (m *maker) orphans(choices) {
	m.rule = poolsRule
	pod := func(name, metadata string) rig.Object { return m.make(m.Cluster, "v1", "Pod", name, metadata, idlePod) }
	const mine = "labels: {pool: mine}"
	m.relabelAdopted()

	orphan := &subject{Object: pod(m.name("orphan"), mine), actions: []string{"adopt"}, controller: m.pool.UID}
	m.adopted = append(m.adopted, m.expect(orphan))

	theirs := pod(m.name("theirs"), mine+", ownerReferences: ["+m.instance.Ref("controller: true")+"]")
	m.expect(&subject{Object: theirs, controller: m.instance.UID})
	m.expect(&subject{Object: pod(m.name("far"), mine+", namespace: "+otherNamespace)})
	m.expect(&subject{Object: pod(m.name("protected"), mine+", "+protect)})

	name := m.name("relabelled")
	m.trap(name, func() rig.Object { return pod(name, mine) }, patching("{metadata: {labels: {pool: none}}}"))
}

// relabelAdopted takes the oldest orphan out of the pool's selector, if it has been adopted by now. It must then be released.
func (m *maker) relabelAdopted() {
	if len(m.adopted) == 0 {
		return
	}
	oldest := m.adopted[0]
	now, err := oldest.Now(m.ctx)
	if err != nil || now == nil || metav1.GetControllerOf(now) == nil {
		return
	}
	oldest.notBefore = time.Now()
	m.do(func() error { return oldest.Patch(m.ctx, "{metadata: {labels: {pool: none}}}") })
	oldest.actions = []string{"adopt", "release"}
	oldest.controller = ""
	m.adopted = m.adopted[1:]
}

// inventory deletes a Stack, whose inventory must go before it. It also makes a Stack that stays, and must get the finalizer.
func (m *maker) inventory(choice choices) {
	m.rule = stacksRule
	configMap := func(m *maker, name, metadata string) rig.Object {
		return m.make(m.Cluster, "v1", "ConfigMap", name, metadata, "")
	}
	var refs, names []string
	for range 1 + choice%5 {
		listed := configMap(m, m.name("listed"), "")
		m.expectDeleted(listed)
		refs = append(refs, listed.Ref())
		names = append(names, listed.Name)
	}
	forged := configMap(m, m.name("forged"), "namespace: "+otherNamespace)
	successor := configMap(m, m.name("successor"), "")
	name := m.name("recreated")
	protected := configMap(m, m.name("protected"), protect)
	m.expect(&subject{Object: protected})
	m.expect(&subject{Object: forged})
	m.expect(&subject{Object: successor})
	recreated := m.trap(name, func() rig.Object { return configMap(m, name, "") }, func(m *maker, object rig.Object) rig.Object {
		m.do(func() error { return object.DeleteName(m.ctx) })
		return configMap(m, name, "")
	})
	predecessorRef := strings.Replace(successor.Ref(), successor.UID, "former", 1)
	refs = append(refs, protected.Ref(), forged.Ref("namespace: "+otherNamespace), predecessorRef, recreated.Ref())

	status := "status: {objects: [" + strings.Join(refs, ", ") + "]}"
	stack := m.make(m.Cluster, "example.com/v1", "Stack", m.name("stack"), "finalizers: [sexton.dev/stacks]", status)
	m.expect(&subject{Object: stack, actions: []string{"finalize"}, gone: true, notBefore: time.Now(), after: names})
	m.do(func() error { return stack.DeleteName(m.ctx) })

	living := m.make(m.Cluster, "example.com/v1", "Stack", m.name("living"), "", "status: {objects: ["+successor.Ref()+"]}")
	m.expect(&subject{Object: living, actions: []string{"addFinalizer"}})
}

// anchors deletes an owner in the hub cluster. Its anchor must go, even if another owner takes its name.
func (m *maker) anchors(choice choices) {
	m.rule = anchorsRule
	owner := func(name string) rig.Object { return m.make(m.hub, "example.com/v1", "Widget", name, "", "") }
	anchor := func(name, uid string) rig.Object {
		return m.make(m.Cluster, "v1", "ConfigMap", name+"-anchor", "labels: {release: "+name+"}", fmt.Sprintf("data: {uid: %q}", uid))
	}
	live := owner(m.name("live"))
	gone := owner(m.name("gone"))
	mended := owner(m.name("mended"))
	m.expect(&subject{Object: anchor(live.Name, live.UID)})
	m.expect(&subject{Object: anchor(gone.Name, gone.UID), actions: []string{"delete"}, gone: true, notBefore: time.Now()})
	m.do(func() error { return gone.DeleteName(m.ctx) })
	if choice%2 == 0 {
		owner(gone.Name)
	}
	mend := patching(fmt.Sprintf("{data: {uid: %q}}", mended.UID))
	m.trap(mended.Name+"-anchor", func() rig.Object { return anchor(mended.Name, "former") }, mend)
}

// instances makes a Secret of an old instance, which must go. One time in three, a new instance takes over first.
func (m *maker) instances(choice choices) {
	m.rule = instancesRule
	secret := func(name, how, id string) rig.Object {
		return m.make(m.Cluster, "v1", "Secret", name, fmt.Sprintf("labels: {reaped: %s}, annotations: {instance: %q}", how, id), "")
	}
	if choice%3 == 0 {
		m.id = m.name("i")
		for _, s := range m.current {
			s.actions = []string{"delete"}
			s.gone = true
			s.notBefore = time.Now()
		}
		m.current = nil
		m.do(func() error { return m.instance.Patch(m.ctx, "{data: {id: "+m.id+"}}") })
	}
	m.expectDeleted(secret(m.name("old"), "freely", "old"))
	m.current = append(m.current, m.expect(&subject{Object: secret(m.name("current"), "freely", m.id)}))
	m.expect(&subject{Object: secret(m.name("unstamped"), "freely", "")})
	m.expect(&subject{Object: secret(m.name("braked"), "braked", "old"), rule: brakedRule, optional: true})
	m.expect(&subject{Object: secret(m.name("rehearsed"), "dryly", "old")})
	protected := m.make(m.Cluster, "v1", "Secret", m.name("protected"), "labels: {reaped: freely, instance: old}, "+protect, "")
	m.expect(&subject{Object: protected})
	name := m.name("restamped")
	m.trap(name, func() rig.Object { return secret(name, "freely", "old") }, patching("{metadata: {annotations: {instance: ''}}}"))
	m.dividedBrake()
}

// floodSize is enough for a line in the planner, for lists ahead, and for commits of many results.
const floodSize = 200

// flood makes many ConfigMaps, which all fall due at once. One of them is spared just as its delete is on its way.
func (m *maker) flood(choices) {
	m.rule = floodingRule
	metadata := fmt.Sprintf("labels: {reaped: flood}, annotations: {instance: f%d}", m.floods)
	var flooded []rig.Object
	for range floodSize {
		flooded = append(flooded, m.make(m.Cluster, "v1", "ConfigMap", m.name("flooded"), metadata, ""))
	}
	name := m.name("restamped")
	m.trap(name, func() rig.Object { return m.make(m.Cluster, "v1", "ConfigMap", name, metadata, "") },
		patching("{metadata: {annotations: {instance: ''}}}"))
	for _, object := range flooded {
		m.expect(&subject{Object: object, actions: []string{"delete"}, gone: true, notBefore: time.Now()})
	}
	m.floods++
	m.do(func() error { return m.floodID.Patch(m.ctx, fmt.Sprintf("{data: {id: f%d}}", m.floods)) })
}

// dividedBrake floods a rule that has a brake for each namespace. Its targets in another must go all the same.
func (m *maker) dividedBrake() {
	secret := func(in string) rig.Object {
		return m.make(m.Cluster, "v1", "Secret", m.name("braked"), "namespace: "+in+", labels: {reaped: divided, instance: old}", "")
	}
	if m.divided == 0 {
		for range brakeBudget + 1 {
			m.expect(&subject{Object: secret(namespace), rule: dividedRule, optional: true})
		}
	}
	// A target past the budget would hold the earlier ones with it, if a fault has kept them until then.
	if m.divided < brakeBudget {
		m.divided++
		m.expect(&subject{Object: secret(otherNamespace), rule: dividedRule, actions: []string{"delete"}, gone: true})
	}
}

// lifetimes makes a ConfigMap that must expire within seconds, and no sooner than it says.
func (m *maker) lifetimes(choice choices) {
	m.rule = expiringRule
	configMap := func(name, annotations string) rig.Object {
		return m.make(m.Cluster, "v1", "ConfigMap", name, "annotations: {"+annotations+"}", "")
	}
	ttl := time.Duration(1+choice%4) * time.Second
	brief := configMap(m.name("brief"), "sexton.dev/ttl: "+ttl.String())
	if m.err == nil {
		expires := brief.Made.GetCreationTimestamp().Add(ttl)
		m.expect(&subject{Object: brief, actions: []string{"delete"}, gone: true, notBefore: expires})
	}
	for _, annotations := range []string{
		"sexton.dev/ttl: 1d",
		"sexton.dev/ttl: one second",
		"sexton.dev/ttl: 1s, argocd.argoproj.io/tracking-id: a",
	} {
		m.expect(&subject{Object: configMap(m.name("lasting"), annotations)})
	}
	name := m.name("renewed")
	renew := patching("{metadata: {annotations: {sexton.dev/ttl: forever}}}")
	m.trap(name, func() rig.Object { return configMap(name, "sexton.dev/ttl: 1s") }, renew)
}
