package chaos

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// budget is a PodDisruptionBudget that forbids every eviction of a workload's pods, until it is lifted.
type budget struct {
	*maker
	workload string
	object   rig.Object
	ban      *ban
}

// newBudget makes a budget. Sexton must have nothing to do on the workload yet, since the ban allows for no eviction in flight.
func (m *maker) newBudget(workload string) *budget {
	b := &budget{maker: m, workload: workload, ban: &ban{violation: passedBudget}}
	b.object = m.make(m.Cluster, "policy/v1", "PodDisruptionBudget", m.name("budget"), "",
		"spec: {maxUnavailable: 0, selector: {matchLabels: {app: "+workload+"}}}")
	b.ban.from = time.Now()
	return b
}

// awaitRefusal waits until the API server has turned down an eviction. The proxy's own 429s never reach its log.
func (b *budget) awaitRefusal() error {
	writes, err := b.Cluster.Writes()
	if err != nil {
		return err
	}
	isRefusal := func(w sandbox.Write) bool {
		return w.Code == http.StatusTooManyRequests && strings.HasPrefix(w.Name, b.workload+"-") && w.Time.After(b.ban.from)
	}
	if !slices.ContainsFunc(writes, isRefusal) {
		return fmt.Errorf("no eviction of a pod of %s has been refused", b.workload)
	}
	return b.tally(BudgetsBlocked)()
}

// awaitCounted waits until the disruption controller has seen the budget.

func (b *budget) awaitCounted() error {
	now, err := b.object.Now(b.ctx)
	if err != nil {
		return err
	}
	if observed, _, _ := unstructured.NestedInt64(now.Object, "status", "observedGeneration"); observed == 0 {
		return fmt.Errorf("%s has no status", b.object.Name)
	}
	return nil
}

func (b *budget) remove() error {
	b.ban.lift()
	return b.object.DeleteName(b.ctx)
}

func (b *budget) loosen() error {
	b.ban.lift()
	return b.object.Patch(b.ctx, "{spec: {maxUnavailable: 1}}")
}

// blockedRefresh pushes to a workload that is refreshed by evictions, which a budget blocks for a while.
func (m *maker) blockedRefresh(choice choices) {
	// After an overtaken push, an eviction may be on its way before the budget is there.
	a := m.idleApp(&choice, func(a *app) bool { return takesImages(a) && a.Refresh == "evict" && !a.inherits(len(a.rounds)) })
	if a == nil {
		return
	}
	var push announcement
	b := m.newBudget(a.Name)
	a.bans = append(a.bans, b.ban)
	m.beginPushes(a, b.remove).then(
		b.awaitCounted, m.publish(a, &push), m.announce(a, &push),
		b.awaitRefusal, waitFor(time.Duration(choice.among(2))*time.Second), b.remove,
	)
}

// blockedExpiry has both pods of a new Deployment expire. They must be evicted one at a time, once a budget allows that.
func (m *maker) blockedExpiry(choice choices) {
	m.rule = expiringRule
	workload := rig.App{Namespace: namespace, Name: m.name("expiring"), Image: m.steadyImage(), Replicas: 2}
	m.do(func() error { return workload.Create(m.ctx, m.Cluster.Client) })
	b := m.newBudget(workload.Name)
	// Without a budget it is Sexton alone that must keep one pod ready.
	lift := []step{b.remove, b.loosen}[choice.among(2)]

	var pods []*subject
	findPods := func() error {
		ready, err := workload.CheckReady(m.ctx, m.Cluster.Client)
		for _, pod := range ready {
			client := m.Cluster.Dynamic.Resource(rig.ResourceOf("v1", "Pod")).Namespace(namespace)
			object := rig.Object{Kind: "Pod", Name: pod.Name, UID: string(pod.UID), Client: client}
			owner := string(metav1.GetControllerOf(&pod).UID)
			pods = append(pods, &subject{Object: object, controller: owner, ban: b.ban, evicted: true})
		}
		return err
	}
	expire := m.work(func(m *maker) {
		for _, pod := range pods {
			m.do(func() error { return pod.Patch(m.ctx, "{metadata: {annotations: {sexton.dev/expires: '2020-01-01'}}}") })
			m.expect(pod)
		}
	})
	release := do(func() {
		for _, pod := range pods {
			pod.release()
		}
	})
	m.begin("expiring "+workload.Name, nil).then(findPods, b.awaitCounted, expire, b.awaitRefusal, release, lift)
}
