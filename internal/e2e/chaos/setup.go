package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// These are the rules that last for the whole run.
const (
	poolsRule      = "AdoptionRule/pools"
	stacksRule     = "FinalizerRule/stacks"
	anchorsRule    = "AnchorRule/anchors"
	instancesRule  = "ReapRule/instances"
	floodingRule   = "ReapRule/flooding"
	brakedRule     = "ReapRule/braked"
	dividedRule    = "ReapRule/divided"
	expiringRule   = "ExpiryRule/expiring"
	failedRule     = "CleanupRule/failed"
	unusedRule     = "CleanupRule/unused"
	surplusRule    = "CleanupRule/surplus"
	reloadsRule    = "RefreshRule/reloads"
	askingRule     = "RefreshRule/asking"
	stagingRule    = "RefreshRule/staging"
	productionRule = "RefreshRule/production"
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
{apiVersion: sexton.dev/v1alpha1, kind: ReapRule, metadata: {name: flooding}, spec: {mode: Enforce, grace: 0s, brake: {deletes: 0},
  namespaces: [%[1]s], selector: {matchLabels: {reaped: flood}}, kinds: [{apiVersion: v1, kind: ConfigMap}],
  instance: {key: instance, current: {configMapKeyRef: {namespace: %[1]s, name: flood, key: id}}}}}
---
{apiVersion: sexton.dev/v1alpha1, kind: ReapRule, metadata: {name: braked}, spec: {mode: Enforce, grace: 0s,
  brake: {deletes: %[2]d, per: 1d},
  namespaces: [%[1]s], selector: {matchLabels: {reaped: braked}}, kinds: [{apiVersion: v1, kind: Secret}],
  instance: {key: instance, current: {value: now}}}}
---
{apiVersion: sexton.dev/v1alpha1, kind: ReapRule, metadata: {name: divided}, spec: {mode: Enforce, grace: 0s,
  brake: {deletes: %[2]d, per: 1d, by: Namespace},
  namespaces: [%[1]s, %[5]s], selector: {matchLabels: {reaped: divided}}, kinds: [{apiVersion: v1, kind: Secret}],
  instance: {key: instance, current: {value: now}}}}
---
{apiVersion: sexton.dev/v1alpha1, kind: ReapRule, metadata: {name: dry}, spec: {mode: DryRun, grace: 0s, brake: {deletes: 0},
  namespaces: [%[1]s], selector: {matchLabels: {reaped: dryly}}, kinds: [{apiVersion: v1, kind: Secret}],
  instance: {key: instance, current: {value: now}}}}
---
{apiVersion: sexton.dev/v1alpha1, kind: ExpiryRule, metadata: {name: expiring}, spec: {mode: Enforce, brake: {deletes: 0},
  kinds: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Pod}]}}
---
{apiVersion: sexton.dev/v1alpha1, kind: CleanupRule, metadata: {name: failed}, spec: {mode: Enforce, for: %[3]s, brake: {deletes: 0},
  namespaces: [%[1]s], selector: {matchLabels: {cleaned: failed}}, kinds: [{apiVersion: v1, kind: Pod}],
  when: "object.status.phase == 'Failed' && int(object.metadata.annotations.retries) == 0"}}
---
{apiVersion: sexton.dev/v1alpha1, kind: CleanupRule, metadata: {name: unused}, spec: {mode: Enforce, for: %[3]s, brake: {deletes: 0},
  namespaces: [%[1]s], selector: {matchLabels: {cleaned: unused}}, kinds: [{apiVersion: v1, kind: ConfigMap}], unused: true}}
---
{apiVersion: sexton.dev/v1alpha1, kind: CleanupRule, metadata: {name: surplus}, spec: {mode: Enforce, for: %[3]s, brake: {deletes: 0},
  namespaces: [%[1]s], selector: {matchLabels: {cleaned: surplus}}, kinds: [{apiVersion: v1, kind: ConfigMap}],
  when: "object.data.state == 'complete'", keep: {newest: %[4]d, byLabel: series}}}
---
{apiVersion: sexton.dev/v1alpha1, kind: RefreshRule, metadata: {name: reloads}, spec: {triggers: [config], debounce: 0s, cooldown: 0s}}
`, namespace, brakeBudget, cleanupFor, keptNewest, otherNamespace)

// setUp makes the namespaces, the apps, the rules and the owners that last for the whole run.
func (r *run) setUp(ctx context.Context) error {
	if _, err := r.hub.Kubectl(ctx, "", "create", "namespace", namespace); err != nil {
		return err
	}
	for _, name := range []string{namespace, otherNamespace} {
		if err := rig.CreateNamespace(ctx, r.Cluster.Client, name); err != nil {
			return err
		}
	}
	imageApps, err := r.pushFirstBuilds(ctx)
	if err != nil {
		return err
	}
	m := r.newMaker(ctx)
	readers := []*app{m.reader("rollout9", "ConfigMap", r.steadyImage()), m.reader("evict9", "Secret", r.steadyImage())}
	r.apps = slices.Concat(readers, imageApps)
	r.pushed = slices.DeleteFunc(slices.Clone(r.apps), func(a *app) bool { return a.Refresh == "never" })
	r.setUpAsking(m)

	r.id = "i0"
	r.pool = m.make(r.Cluster, "example.com/v1", "Pool", "pool", "", "spec: {selector: {pool: mine}}")
	r.instance = m.make(r.Cluster, "v1", "ConfigMap", "instance", "", "data: {id: "+r.id+"}")
	r.floodID = m.make(r.Cluster, "v1", "ConfigMap", "flood", "", "data: {id: f0}")
	_, err = r.Cluster.Kubectl(ctx, rulesYAML, "apply", "-f", "-")

	var workloads []rig.App
	for _, a := range slices.Concat(imageApps, readers, []*app{r.asking}) {
		workloads = append(workloads, a.App)
	}
	return errors.Join(m.err, err, r.Deploy(ctx, "v0", workloads...))
}

// pushFirstBuilds returns an app with one replica and an app with two for each strategy, and pushes their images. A ninth
// app shares the image of the first, and must never be refreshed.
func (r *run) pushFirstBuilds(ctx context.Context) ([]*app, error) {
	var apps []*app
	for i, strategy := range []string{"rollout", "pin", "evict", "delete", "rollout", "pin", "evict", "delete", "never"} {
		a := &app{build: "v0", App: rig.App{
			Namespace: namespace,
			Name:      fmt.Sprint(strategy, i),
			Image:     fmt.Sprintf("%s/chaos/app%d:dev", r.Registry.Host, i%8),
			Refresh:   strategy,
			Replicas:  int32(1 + i/4),
		}}
		if strategy == "pin" {
			a.Policy = corev1.PullIfNotPresent
		}
		if _, err := r.Registry.PushAs(ctx, a.Image, sandbox.Build{Name: a.build}); err != nil {
			return nil, err
		}
		apps = append(apps, a)
	}
	return apps, nil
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
