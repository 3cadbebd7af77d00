package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

const (
	namespace = "chaos"
	// brakeBudget is that of the rule called braked, which gets a new target in each round.
	brakeBudget = 5
	// awaitingTrap stands in for a subject's actions until its trap has sprung.
	awaitingTrap = "trap"
	protect      = `annotations: {sexton.dev/protect: "true"}`
	idlePod      = "spec: {schedulerName: none, containers: [{name: app, image: app}]}"
)

// The rules that last for the whole run.
const (
	poolsRule     = "AdoptionRule/pools"
	stacksRule    = "FinalizerRule/stacks"
	anchorsRule   = "AnchorRule/anchors"
	instancesRule = "ReapRule/instances"
	brakedRule    = "ReapRule/braked"
	expiringRule  = "ExpiryRule/expiring"
	reloadsRule   = "RefreshRule/reloads"
	askingRule    = "RefreshRule/asking"
)

var rulesYAML = fmt.Sprintf(`
{apiVersion: sexton.dev/v1alpha1, kind: AdoptionRule, metadata: {name: pools}, spec: {owner: {apiVersion: example.com/v1, kind: Pool}}}
---
{apiVersion: sexton.dev/v1alpha1, kind: FinalizerRule, metadata: {name: stacks}, spec: {
  owner: {apiVersion: example.com/v1, kind: Stack}, inventory: {path: .status.objects}, propagationPolicy: Background}}
---
{apiVersion: sexton.dev/v1alpha1, kind: AnchorRule, metadata: {name: anchors}, spec: {mode: Enforce, grace: 0s, brake: {deletes: 0},
  owner: {cluster: hub, apiVersion: example.com/v1, kind: Widget, nameLabel: release}, anchor: {uidKey: uid}}}
---
{apiVersion: sexton.dev/v1alpha1, kind: ReapRule, metadata: {name: instances}, spec: {mode: Enforce, grace: 0s, brake: {deletes: 0},
  namespaces: [%[1]s], selector: {matchLabels: {reaped: freely}}, kinds: [{apiVersion: v1, kind: Secret}],
  instance: {key: instance, current: {configMapKeyRef: {namespace: %[1]s, name: instance, key: id}}}}}
---
{apiVersion: sexton.dev/v1alpha1, kind: ReapRule, metadata: {name: braked}, spec: {mode: Enforce, grace: 0s, brake: {deletes: %[2]d, per: 1d},
  namespaces: [%[1]s], selector: {matchLabels: {reaped: braked}}, kinds: [{apiVersion: v1, kind: Secret}],
  instance: {key: instance, current: {value: now}}}}
---
{apiVersion: sexton.dev/v1alpha1, kind: ReapRule, metadata: {name: dry}, spec: {mode: DryRun, grace: 0s, brake: {deletes: 0},
  namespaces: [%[1]s], selector: {matchLabels: {reaped: dryly}}, kinds: [{apiVersion: v1, kind: Secret}],
  instance: {key: instance, current: {value: now}}}}
---
{apiVersion: sexton.dev/v1alpha1, kind: ExpiryRule, metadata: {name: expiring}, spec: {mode: Enforce, brake: {deletes: 0},
  kinds: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Pod}]}}
---
{apiVersion: sexton.dev/v1alpha1, kind: RefreshRule, metadata: {name: reloads}, spec: {triggers: [config], debounce: 0s, cooldown: 0s}}
`, namespace, brakeBudget)

// churn is the work that has been made for Sexton, and what must come of it.
type churn struct {
	serial int
	// deck holds the indexes of the jobs that come next.
	deck []int
	// apps holds all workloads, pushed those that the plain push jobs choose from, and asking the one under askingRule.
	apps, pushed []*app
	asking       *app
	askingRule   rig.Object
	pool         rig.Object
	// instance holds the current id, and current the Secrets that are stamped with it.
	instance rig.Object
	id       string
	current  []*subject
	adopted  []*subject
	// wipes holds the times at which the bus came back empty.
	wipes []time.Time
	// listed is set once the watcher has had the sources' contents in this life of the bus.
	listed bool

	scripts []*script
	// pausing is the last script that paused. Only one does at a time.
	pausing *script
	pauses  []*pause
	deeds   []deed
	// overtaken holds the ids of the pushes whose pods may come up on a later build.
	overtaken []string
	// gatewayHangs is set once a call has timed out in this round of the scripts.
	gatewayHangs bool

	// mu guards the subjects, which traps change.
	mu       sync.Mutex
	subjects []*subject
}

// subject is an object, and what Sexton must and may do to it.
type subject struct {
	rig.Object
	// actions lists the ledger's action for each write that Sexton must make. Without any it is a decoy.
	actions []string
	// gone is set if it must not exist in the end. Otherwise it must, and controller is the UID of its controller.
	gone       bool
	controller string
	// notBefore is when the last of the actions became right, and after names the objects that must go before it.
	notBefore time.Time
	after     []string
	// rule is the one that acts on it, and made a time just before it was created.
	rule string
	made time.Time
	// ban, if set, forbids deleting it for a time. answered is set if that rests on what the bus knows of operators.
	ban      *ban
	answered bool
	// optional is set if it may go or stay, and evicted if it may go only by an eviction.
	optional, evicted bool
}

func (r *run) setUp(ctx context.Context) error {
	if _, err := r.hub.Kubectl(ctx, "", "create", "namespace", namespace); err != nil {
		return err
	}
	if err := errors.Join(rig.CreateNamespace(ctx, r.Cluster.Client, namespace), rig.CreateNamespace(ctx, r.Cluster.Client, "elsewhere")); err != nil {
		return err
	}
	var apps []rig.App
	for i, strategy := range []string{"rollout", "pin", "evict", "delete", "rollout", "pin", "evict", "delete", "never"} {
		a := &app{build: "v0", App: rig.App{Namespace: namespace, Name: fmt.Sprint(strategy, i), Refresh: strategy, Replicas: int32(1 + i/4)}}
		if a.Image = fmt.Sprintf("%s/chaos/app%d:dev", r.Registry.Host, i%8); strategy == "pin" {
			a.Policy = corev1.PullIfNotPresent
		}
		if _, err := r.Registry.PushAs(ctx, a.Image, sandbox.Build{Name: a.build}); err != nil {
			return err
		}
		r.apps, apps = append(r.apps, a), append(apps, a.App)
	}
	m := r.newMaker(ctx)
	readers := []*app{m.reader("rollout9", "ConfigMap", r.steadyImage()), m.reader("evict9", "Secret", r.steadyImage())}
	r.apps, apps = append(readers, r.apps...), append(apps, readers[0].App, readers[1].App)
	r.pushed = slices.DeleteFunc(slices.Clone(r.apps), func(a *app) bool { return a.Refresh == "never" })
	r.setUpAsking(m)
	apps = append(apps, r.asking.App)
	r.id = "i0"
	r.pool = m.make(r.Cluster, "example.com/v1", "Pool", "pool", "", "spec: {selector: {pool: mine}}")
	r.instance = m.make(r.Cluster, "v1", "ConfigMap", "instance", "", "data: {id: "+r.id+"}")
	_, err := r.Cluster.Kubectl(ctx, rulesYAML, "apply", "-f", "-")
	return errors.Join(m.err, err, r.Deploy(ctx, "v0", apps...))
}

// steadyImage is a tag that is pushed only once.
func (r *run) steadyImage() string { return r.Registry.Host + "/chaos/steady:dev" }

func (r *run) setUpAsking(m *maker) {
	r.asking = &app{build: "v0", rule: askingRule, App: rig.App{
		Namespace: namespace, Name: "rollout8", Image: r.Registry.Host + "/chaos/asking:dev", Refresh: "rollout",
	}}
	r.apps = append(r.apps, r.asking)
	m.do(func() error {
		_, err := r.Registry.PushAs(m.ctx, r.asking.Image, sandbox.Build{Name: "v0"})
		return err
	})
	m.do(func() (err error) {
		r.askingRule, err = rig.Create(m.ctx, r.Cluster, `{apiVersion: sexton.dev/v1alpha1, kind: RefreshRule, metadata: {name: asking},
			spec: {mode: Approve, selector: {matchLabels: {app: rollout8}}}}`)
		return err
	})
}

// maker makes objects, and keeps the first error.
type maker struct {
	*run
	ctx context.Context
	err error
	// began is before anything that it has made, and rule is the one that acts on that.
	began time.Time
	rule  string
}

func (r *run) newMaker(ctx context.Context) *maker {
	return &maker{run: r, ctx: ctx, began: time.Now()}
}

func (m *maker) do(step func() error) {
	if m.err == nil {
		m.err = step()
	}
}

func (m *maker) make(cluster *sandbox.Cluster, apiVersion, kind, name, metadata, rest string) (object rig.Object) {
	if !strings.Contains(metadata, "namespace:") {
		metadata = "namespace: " + namespace + ", " + metadata
	}
	m.do(func() (err error) {
		object, err = rig.Create(m.ctx, cluster, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}", apiVersion, kind, name, metadata, rest))
		return err
	})
	return object
}

func (m *maker) name(role string) string {
	m.serial++
	return fmt.Sprint(role, "-", m.serial)
}

func (m *maker) expect(s *subject) *subject {
	m.mu.Lock()
	defer m.mu.Unlock()
	s.rule, s.made = cmp.Or(s.rule, m.rule), m.began
	if m.err == nil {
		m.subjects = append(m.subjects, s)
	}
	return s
}

func (m *maker) doomed(object rig.Object) {
	m.expect(&subject{Object: object, actions: []string{"delete"}, gone: true})
}

// trap makes an object that calls for a write, and that change puts out of reach just as the write is on its way.
// change returns the object that must then stay as it is.
func (m *maker) trap(name string, create func() rig.Object, change func(*maker, rig.Object) rig.Object) rig.Object {
	made := make(chan rig.Object, 1)
	s := &subject{actions: []string{awaitingTrap}}
	m.appProxy.setTrap(name, func() {
		object := <-made
		_ = rig.Eventually(m.ctx, func() error { // if this fails, the judge finds the trap unsprung
			again := m.newMaker(m.ctx)
			if changed := change(again, object); again.err == nil {
				m.mu.Lock()
				defer m.mu.Unlock()
				s.Object, s.actions = changed, nil
			}
			return again.err
		})
	})
	s.Object = create()
	m.expect(s)
	object := s.Object
	made <- object
	return object
}

func patching(patch string) func(*maker, rig.Object) rig.Object {
	return func(m *maker, object rig.Object) rig.Object {
		m.do(func() error { return object.Patch(m.ctx, patch) })
		return object
	}
}

// jobs is what stir draws from. Each comes once before any comes again, so that a short run has them all.
var jobs = []func(*maker, choices){
	(*maker).push, (*maker).push, (*maker).repeatedPush, (*maker).overtakenPush, (*maker).latePush,
	(*maker).orphans, (*maker).inventory, (*maker).anchors, (*maker).instances, (*maker).lifetimes,
	(*maker).pauseAndResume, (*maker).heldDeletes, (*maker).heldRefresh, (*maker).blockedRefresh, (*maker).blockedExpiry,
}

// stir makes work for two of the jobs, and advances the scripts.
func (r *run) stir(ctx context.Context) error {
	for range 2 {
		if len(r.deck) == 0 {
			r.deck = r.random.Perm(len(jobs))
		}
		m := r.newMaker(ctx)
		jobs[r.deck[0]](m, r.draw())
		r.deck = r.deck[1:]
		if m.err != nil {
			return m.err
		}
	}
	r.advance(ctx)
	return nil
}

func (r *run) draw() choices { return choices(r.random.IntN(1 << 16)) }
