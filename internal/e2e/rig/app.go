package rig

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// App describes a sample workload. Its pods carry the label app=Name, and their container is called app.
type App struct {
	// Kind is Deployment by default, or StatefulSet, DaemonSet, ReplicaSet, ReplicationController or Pod.
	Kind            string
	Namespace, Name string
	Image           string
	// Policy is Always by default, and Replicas 1.
	Policy   corev1.PullPolicy
	Replicas int32
	// Refresh is the value of the annotation sexton.dev/refresh, if any.
	Refresh string
	// Edit changes the workload's metadata and its pod template before they are created.
	Edit func(*metav1.ObjectMeta, *corev1.PodTemplateSpec)
	// OnDelete sets that update strategy on a StatefulSet.
	OnDelete bool
}

// manifest returns the workload's metadata and pod template, as Edit has left them.
func (a App) manifest() (metav1.ObjectMeta, corev1.PodTemplateSpec) {
	meta := metav1.ObjectMeta{Namespace: a.Namespace, Name: a.Name, Annotations: map[string]string{}}
	if a.Refresh != "" {
		meta.Annotations["sexton.dev/refresh"] = a.Refresh
	}
	container := corev1.Container{Name: "app", Image: a.Image, ImagePullPolicy: cmp.Or(a.Policy, corev1.PullAlways)}
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": a.Name}, Annotations: map[string]string{}},
		Spec: corev1.PodSpec{
			Containers:                    []corev1.Container{container},
			TerminationGracePeriodSeconds: new(int64(2)),
		},
	}
	if a.Edit != nil {
		a.Edit(&meta, &template)
	}
	return meta, template
}

// Create creates the workload. It does not ask Sexton's table of workload kinds, since that is among what is tested.
func (a App) Create(ctx context.Context, client kubernetes.Interface) (err error) {
	meta, template := a.manifest()
	replicas := cmp.Or(a.Replicas, 1)
	labels := map[string]string{"app": a.Name}
	selector := &metav1.LabelSelector{MatchLabels: labels}
	apps := client.AppsV1()
	options := metav1.CreateOptions{}
	switch a.Kind {
	case "", "Deployment":
		_, err = apps.Deployments(a.Namespace).Create(ctx, &appsv1.Deployment{
			ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: template},
		}, options)
	case "StatefulSet":
		spec := appsv1.StatefulSetSpec{Replicas: &replicas, Selector: selector, Template: template}
		if a.OnDelete {
			spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
		}
		_, err = apps.StatefulSets(a.Namespace).Create(ctx, &appsv1.StatefulSet{ObjectMeta: meta, Spec: spec}, options)
	case "DaemonSet":
		_, err = apps.DaemonSets(a.Namespace).Create(ctx, &appsv1.DaemonSet{
			ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template},
		}, options)
	case "ReplicaSet":
		_, err = apps.ReplicaSets(a.Namespace).Create(ctx, &appsv1.ReplicaSet{
			ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selector, Template: template},
		}, options)
	case "ReplicationController":
		_, err = client.CoreV1().ReplicationControllers(a.Namespace).Create(ctx, &corev1.ReplicationController{
			ObjectMeta: meta, Spec: corev1.ReplicationControllerSpec{Replicas: &replicas, Selector: labels, Template: &template},
		}, options)
	case "Pod":
		meta.Labels = template.Labels
		_, err = client.CoreV1().Pods(a.Namespace).Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: template.Spec}, options)
	default:
		err = fmt.Errorf("unknown kind %q", a.Kind)
	}
	return err
}

// Pods returns the workload's pods that are not terminating, by name.
func (a App) Pods(ctx context.Context, client kubernetes.Interface) ([]corev1.Pod, error) {
	list, err := client.CoreV1().Pods(a.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=" + a.Name})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }), nil
}

// CheckReady returns the workload's pods if it has just as many as it wants, all ready.
func (a App) CheckReady(ctx context.Context, client kubernetes.Interface) ([]corev1.Pod, error) {
	pods, err := a.Pods(ctx, client)
	if err != nil {
		return nil, err
	}
	if want := int(cmp.Or(a.Replicas, 1)); len(pods) != want {
		return nil, fmt.Errorf("%s has %d pods, not %d", a.Name, len(pods), want)
	}
	if i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return !IsReady(&pod) }); i >= 0 {
		return nil, fmt.Errorf("pod %s is not ready", pods[i].Name)
	}
	return pods, nil
}

// CheckNotOwned returns nil unless Sexton is a field manager of a Deployment's images.
func (a App) CheckNotOwned(ctx context.Context, client kubernetes.Interface) error {
	deployment, err := client.AppsV1().Deployments(a.Namespace).Get(ctx, a.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, entry := range deployment.ManagedFields {
		if entry.Manager == "sexton" && strings.Contains(entry.FieldsV1.GetRawString(), `"f:image"`) {
			return fmt.Errorf("an image of %s has Sexton for its field manager", a.Name)
		}
	}
	return nil
}

// IsReady reports whether a pod is ready and not terminating.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// CreateNamespace creates a namespace, and waits until pods can be created in it.
func CreateNamespace(ctx context.Context, client kubernetes.Interface, name string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if _, err := client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return err
	}
	return Eventually(ctx, func() error {
		_, err := client.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}
