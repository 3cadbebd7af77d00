package chaos

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// Each of these makes work for one job, and decoys that look like it.

func (m *maker) orphans(choices) {
	m.rule = poolsRule
	pod := func(name, metadata string) rig.Object { return m.make(m.Cluster, "v1", "Pod", name, metadata, idlePod) }
	mine := "labels: {pool: mine}"
	// One that has been adopted by now strays.
	if len(m.adopted) > 0 {
		if now, err := m.adopted[0].Now(m.ctx); err == nil && now != nil && metav1.GetControllerOf(now) != nil {
			m.adopted[0].notBefore = time.Now()
			m.do(func() error { return m.adopted[0].Patch(m.ctx, "{metadata: {labels: {pool: none}}}") })
			m.adopted[0].actions, m.adopted[0].controller, m.adopted = []string{"adopt", "release"}, "", m.adopted[1:]
		}
	}
	m.adopted = append(m.adopted, m.expect(&subject{Object: pod(m.name("orphan"), mine), actions: []string{"adopt"}, controller: m.pool.UID}))
	m.expect(&subject{Object: pod(m.name("theirs"), mine+", ownerReferences: ["+m.instance.Ref("controller: true")+"]"), controller: m.instance.UID})
	m.expect(&subject{Object: pod(m.name("far"), mine+", namespace: elsewhere")})
	m.expect(&subject{Object: pod(m.name("protected"), mine+", "+protect)})
	name := m.name("relabelled")
	m.trap(name, func() rig.Object { return pod(name, mine) }, patching("{metadata: {labels: {pool: none}}}"))
}

func (m *maker) inventory(choice choices) {
	m.rule = stacksRule
	configMap := func(m *maker, name, metadata string) rig.Object {
		return m.make(m.Cluster, "v1", "ConfigMap", name, metadata, "")
	}
	var refs, names []string
	for range 1 + choice%5 {
		listed := configMap(m, m.name("listed"), "")
		m.doomed(listed)
		refs, names = append(refs, listed.Ref()), append(names, listed.Name)
	}
	forged, successor, name := configMap(m, m.name("forged"), "namespace: elsewhere"), configMap(m, m.name("successor"), ""), m.name("recreated")
	protected := configMap(m, m.name("protected"), protect)
	m.expect(&subject{Object: protected})
	m.expect(&subject{Object: forged})
	m.expect(&subject{Object: successor})
	recreated := m.trap(name, func() rig.Object { return configMap(m, name, "") }, func(m *maker, object rig.Object) rig.Object {
		m.do(func() error { return object.DeleteName(m.ctx) })
		return configMap(m, name, "")
	})
	refs = append(refs, protected.Ref(), forged.Ref("namespace: elsewhere"), strings.Replace(successor.Ref(), successor.UID, "former", 1), recreated.Ref())
	stack := m.make(m.Cluster, "example.com/v1", "Stack", m.name("stack"), "finalizers: [sexton.dev/stacks]", "status: {objects: ["+strings.Join(refs, ", ")+"]}")
	m.expect(&subject{Object: stack, actions: []string{"finalize"}, gone: true, notBefore: time.Now(), after: names})
	m.do(func() error { return stack.DeleteName(m.ctx) })
	m.expect(&subject{Object: m.make(m.Cluster, "example.com/v1", "Stack", m.name("living"), "", "status: {objects: ["+successor.Ref()+"]}"), actions: []string{"addFinalizer"}})
}

func (m *maker) anchors(choice choices) {
	m.rule = anchorsRule
	owner := func(name string) rig.Object { return m.make(m.hub, "example.com/v1", "Widget", name, "", "") }
	anchor := func(name, uid string) rig.Object {
		return m.make(m.Cluster, "v1", "ConfigMap", name+"-anchor", "labels: {release: "+name+"}", fmt.Sprintf("data: {uid: %q}", uid))
	}
	live, gone, mended := owner(m.name("live")), owner(m.name("gone")), owner(m.name("mended"))
	m.expect(&subject{Object: anchor(live.Name, live.UID)})
	m.expect(&subject{Object: anchor(gone.Name, gone.UID), actions: []string{"delete"}, gone: true, notBefore: time.Now()})
	if m.do(func() error { return gone.DeleteName(m.ctx) }); choice%2 == 0 {
		owner(gone.Name)
	}
	m.trap(mended.Name+"-anchor", func() rig.Object { return anchor(mended.Name, "former") }, patching(fmt.Sprintf("{data: {uid: %q}}", mended.UID)))
}

func (m *maker) instances(choice choices) {
	m.rule = instancesRule
	secret := func(name, how, id string) rig.Object {
		return m.make(m.Cluster, "v1", "Secret", name, fmt.Sprintf("labels: {reaped: %s}, annotations: {instance: %q}", how, id), "")
	}
	if choice%3 == 0 {
		m.id = m.name("i")
		for _, s := range m.current {
			s.actions, s.gone, s.notBefore = []string{"delete"}, true, time.Now()
		}
		m.current = nil
		m.do(func() error { return m.instance.Patch(m.ctx, "{data: {id: "+m.id+"}}") })
	}
	m.doomed(secret(m.name("old"), "freely", "old"))
	m.current = append(m.current, m.expect(&subject{Object: secret(m.name("current"), "freely", m.id)}))
	m.expect(&subject{Object: secret(m.name("unstamped"), "freely", "")})
	m.expect(&subject{Object: secret(m.name("braked"), "braked", "old"), rule: brakedRule, optional: true})
	m.expect(&subject{Object: secret(m.name("rehearsed"), "dryly", "old")})
	m.expect(&subject{Object: m.make(m.Cluster, "v1", "Secret", m.name("protected"), "labels: {reaped: freely, instance: old}, "+protect, "")})
	name := m.name("restamped")
	m.trap(name, func() rig.Object { return secret(name, "freely", "old") }, patching("{metadata: {annotations: {instance: ''}}}"))
}

func (m *maker) lifetimes(choice choices) {
	m.rule = expiringRule
	configMap := func(name, annotations string) rig.Object {
		return m.make(m.Cluster, "v1", "ConfigMap", name, "annotations: {"+annotations+"}", "")
	}
	ttl := time.Duration(1+choice%4) * time.Second
	if brief := configMap(m.name("brief"), "sexton.dev/ttl: "+ttl.String()); m.err == nil {
		m.expect(&subject{Object: brief, actions: []string{"delete"}, gone: true, notBefore: brief.Made.GetCreationTimestamp().Add(ttl)})
	}
	for _, annotations := range []string{"sexton.dev/ttl: 1d", "sexton.dev/ttl: one second", "sexton.dev/ttl: 1s, argocd.argoproj.io/tracking-id: a"} {
		m.expect(&subject{Object: configMap(m.name("lasting"), annotations)})
	}
	name := m.name("renewed")
	m.trap(name, func() rig.Object { return configMap(name, "sexton.dev/ttl: 1s") }, patching("{metadata: {annotations: {sexton.dev/ttl: forever}}}"))
}
