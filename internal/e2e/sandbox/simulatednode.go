package sandbox

import (
	"context"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	simulatedNodeName = "simulated-node"
	heartbeatInterval = 10 * time.Second
	podWorkers        = 8
)

// SimulatedNode plays the kubelet for the pods that are bound to it. It runs no
// container. A cluster can have one.
//
// A pod resolves each of its images once, when the container starts, against
// the node's image cache and its one [Registry]:
//
//   - Always asks the registry, IfNotPresent prefers the cache, and Never uses
//     only the cache.
//   - A pull by tag@digest fetches the digest and leaves the cached tag alone.
//   - A failed pull leaves the pod Pending, with ErrImagePull, and is retried.
//
// Init containers finish at once. Other containers become ready 100 ms after
// they start, unless their [Build] is NeverReady. A deleted pod is removed at
// once, whatever its grace period. Two annotations steer a pod:
//
//	sandbox.sexton.dev/unready: "true"   not ready while this is present
//	sandbox.sexton.dev/phase: Succeeded  finishes the pod; so does Failed
//
// Not simulated: probes, readiness gates, restarts, volumes, pod addresses,
// logs, pull secrets, and a change of image in a container that has started.
type SimulatedNode struct {
	// Name is the name of the Node object.
	Name string

	client  kubernetes.Interface
	images  *imageCache
	pods    cache.SharedInformer
	queue   workqueue.TypedDelayingInterface[string] // of namespace/name
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex
	runs map[string]*podRun // by namespace/name
}

// StartSimulatedNode adds a Ready node to c, which pulls from r. ctx bounds
// only the start-up; Stop ends the node.
func StartSimulatedNode(ctx context.Context, c *Cluster, r *Registry) (*SimulatedNode, error) {
	client, err := kubernetes.NewForConfig(c.restConfig(simulatedNodeUser, simulatedNodeName))
	if err != nil {
		return nil, err
	}
	boundPods := cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll,
		fields.OneTermEqualSelector("spec.nodeName", simulatedNodeName))
	lifetime, cancel := context.WithCancel(context.WithoutCancel(ctx))
	n := &SimulatedNode{
		Name:   simulatedNodeName,
		client: client,
		images: &imageCache{registry: r, images: map[string]localImage{}},
		pods:   cache.NewSharedInformer(boundPods, &corev1.Pod{}, 0),
		queue:  workqueue.NewTypedDelayingQueue[string](),
		cancel: cancel,
		runs:   map[string]*podRun{},
	}
	if err := n.start(ctx, lifetime); err != nil {
		n.Stop()
		return nil, fmt.Errorf("start the simulated node: %w", err)
	}
	return n, nil
}

func (n *SimulatedNode) start(ctx, lifetime context.Context) error {
	if err := n.register(ctx); err != nil {
		return err
	}
	_, err := n.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    n.enqueue,
		UpdateFunc: func(_, pod any) { n.enqueue(pod) },
		DeleteFunc: n.enqueue,
	})
	if err != nil {
		return err
	}
	// Outages are staged on purpose, and the informer recovers by itself.
	if err := n.pods.SetWatchErrorHandler(func(*cache.Reflector, error) {}); err != nil {
		return err
	}
	n.running.Go(func() { n.pods.RunWithContext(lifetime) })
	n.running.Go(func() { wait.UntilWithContext(lifetime, n.heartbeat, heartbeatInterval) })
	for range podWorkers {
		n.running.Go(func() { n.work(lifetime) })
	}
	if !cache.WaitForCacheSync(ctx.Done(), n.pods.HasSynced) {
		return ctx.Err()
	}
	return nil
}

// Stop ends the simulation. The Node object and its pods stay as they are.
func (n *SimulatedNode) Stop() {
	n.cancel()
	n.queue.ShutDown()
	n.running.Wait()
}

func (n *SimulatedNode) register(ctx context.Context) error {
	now := metav1.Now()
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: map[string]string{
			corev1.LabelHostname:   n.Name,
			corev1.LabelOSStable:   "linux",
			corev1.LabelArchStable: "amd64",
		}},
		Status: corev1.NodeStatus{
			Capacity: corev1.ResourceList{
				corev1.ResourcePods:             resource.MustParse("100k"),
				corev1.ResourceCPU:              resource.MustParse("100k"),
				corev1.ResourceMemory:           resource.MustParse("100Ti"),
				corev1.ResourceEphemeralStorage: resource.MustParse("100Ti"),
			},
			Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: now, LastTransitionTime: now},
			},
		},
	}
	nodes := n.client.CoreV1().Nodes()
	if _, err := nodes.Create(ctx, node, metav1.CreateOptions{}); err != nil {
		return err
	}
	// Admission taints every new node as not ready, and there may be no
	// controller manager to lift that.
	_, err := nodes.Patch(ctx, n.Name, types.MergePatchType, []byte(`{"spec":{"taints":null}}`), metav1.PatchOptions{})
	return err
}

// heartbeat renews the node's lease. If it fails, the next one makes up for it.
func (n *SimulatedNode) heartbeat(ctx context.Context) {
	leases := n.client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	spec := coordinationv1.LeaseSpec{HolderIdentity: &n.Name, RenewTime: new(metav1.NowMicro())}
	lease, err := leases.Get(ctx, n.Name, metav1.GetOptions{})
	switch {
	case err == nil:
		lease.Spec = spec
		_, _ = leases.Update(ctx, lease, metav1.UpdateOptions{})
	case apierrors.IsNotFound(err):
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: n.Name}, Spec: spec}
		_, _ = leases.Create(ctx, lease, metav1.CreateOptions{})
	}
}
