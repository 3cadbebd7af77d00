package sandbox

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

const (
	// startUpTime is how long a container runs before it is ready.
	startUpTime = 100 * time.Millisecond
	// retryInterval is how long the node waits after a failed pull or a failed write.
	retryInterval = 250 * time.Millisecond
)

// podRun is what the node remembers of one pod. The queue hands a pod to one
// worker at a time, so it needs no lock.
type podRun struct {
	uid      types.UID
	accepted time.Time
	started  map[string]startedContainer              // by container name
	blocked  map[string]*corev1.ContainerStateWaiting // by container name: why it has no image
}

type startedContainer struct {
	image localImage
	at    time.Time
}

func (n *SimulatedNode) enqueue(pod any) {
	if key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(pod); err == nil {
		n.queue.Add(key)
	}
}

func (n *SimulatedNode) work(ctx context.Context) {
	for {
		key, shutDown := n.queue.Get()
		if shutDown {
			return
		}
		if err := n.syncPod(ctx, key); err != nil {
			n.queue.AddAfter(key, retryInterval)
		}
		n.queue.Done(key)
	}
}

func (n *SimulatedNode) syncPod(ctx context.Context, key string) error {
	pod, ok := n.cachedPod(key)
	switch {
	case !ok:
		n.forgetRun(key)
		return nil
	case pod.DeletionTimestamp != nil:
		return n.removePod(ctx, pod)
	case isFinal(pod.Status.Phase):
		return nil
	}

	run := n.runOf(key, pod.UID)
	n.startContainers(ctx, pod, run)
	now := time.Now()
	if len(run.blocked) > 0 {
		n.queue.AddAfter(key, retryInterval)
	}
	for _, container := range run.started {
		if left := startUpTime - now.Sub(container.at); left > 0 {
			n.queue.AddAfter(key, left)
		}
	}

	updated := pod.DeepCopy()
	run.report(updated, now)
	if equality.Semantic.DeepEqual(pod.Status, updated.Status) {
		return nil
	}
	_, err := n.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}

// startContainers starts what can start. An init container with no image holds
// back all that follow it; other containers do not wait for each other.
func (n *SimulatedNode) startContainers(ctx context.Context, pod *corev1.Pod, run *podRun) {
	for _, container := range pod.Spec.InitContainers {
		n.startContainer(ctx, container, run)
		if run.blocked[container.Name] != nil {
			return
		}
	}
	for _, container := range pod.Spec.Containers {
		n.startContainer(ctx, container, run)
	}
}

func (n *SimulatedNode) startContainer(ctx context.Context, container corev1.Container, run *podRun) {
	if _, ok := run.started[container.Name]; ok {
		return
	}
	image, waiting := n.images.resolve(ctx, container)
	if waiting != nil {
		run.blocked[container.Name] = waiting
		return
	}
	delete(run.blocked, container.Name)
	run.started[container.Name] = startedContainer{image: image, at: time.Now()}
}

func (n *SimulatedNode) removePod(ctx context.Context, pod *corev1.Pod) error {
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
		return nil // only a finalizer can be holding it
	}
	return n.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		// A StatefulSet's next pod has the same name.
		Preconditions: &metav1.Preconditions{UID: &pod.UID},
	})
}

func (n *SimulatedNode) cachedPod(key string) (*corev1.Pod, bool) {
	object, _, err := n.pods.GetStore().GetByKey(key)
	pod, ok := object.(*corev1.Pod)
	return pod, ok && err == nil
}

func (n *SimulatedNode) runOf(key string, uid types.UID) *podRun {
	n.mu.Lock()
	defer n.mu.Unlock()
	run := n.runs[key]
	if run == nil || run.uid != uid {
		run = &podRun{
			uid:      uid,
			accepted: time.Now(),
			started:  map[string]startedContainer{},
			blocked:  map[string]*corev1.ContainerStateWaiting{},
		}
		n.runs[key] = run
	}
	return run
}

func (n *SimulatedNode) forgetRun(key string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.runs, key)
}
