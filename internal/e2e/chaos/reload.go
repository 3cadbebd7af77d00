package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// reader makes a ConfigMap or a Secret, and returns an app that reads it. The app's name is its strategy and a 9.
func (m *maker) reader(name, kind, image string) *app {
	source := m.make(m.Cluster, "v1", kind, "read-by-"+name, "", "")
	strategy := strings.TrimRight(name, "9")
	m.do(func() (err error) {
		_, err = m.Registry.PushAs(m.ctx, image, sandbox.Build{Name: "v0"})
		return err
	})
	volume := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: source.Name}}
	if kind == "ConfigMap" {
		reference := corev1.LocalObjectReference{Name: source.Name}
		volume = corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: reference}}
	}
	return &app{build: "v0", source: &source, rule: reloadsRule, App: rig.App{
		Namespace: namespace, Name: name, Image: image, Refresh: strategy, Replicas: 2,
		Edit: func(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
			meta.Annotations["sexton.dev/reload"] = "true"
			template.Spec.Volumes = []corev1.Volume{{Name: "read", VolumeSource: volume}}
		},
	}}
}

// editSources tries each edit that has yet to be made.
func (r *run) editSources(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, a := range r.apps {
		if a.editDue {
			r.edit(ctx, a)
		}
	}
}

// orderEdit has editSources change an app's source.
func (a *app) orderEdit() {
	a.builds++
	a.lastRound().pushes++
	a.editDue = true
}

// edit changes an app's source. It does nothing until the watcher has listed the sources, which would otherwise take the
// edited contents for the original ones. An edit that is repeated writes the same contents.
func (r *run) edit(ctx context.Context, a *app) {
	if gateway := r.gateway(); !r.listed && gateway != nil {
		r.listed = strings.Contains(gateway.Client(ctx, "status", "--cluster", "app", "-o", "json").Stdout, `"ready":true`)
	}
	pods, err := a.Pods(ctx, r.Cluster.Client)
	if !r.listed || err != nil {
		return
	}
	if len(a.outdated) == 0 {
		a.outdated = pods
	}
	err = a.source.Patch(ctx, fmt.Sprintf("{data: {edit: '%04d'}}", a.builds))
	a.editDue = err != nil
	a.edited = time.Now()
}

// checkCurrent returns nil if an app runs its last build, in pods from after the last edit.
func (r *run) checkCurrent(ctx context.Context, a *app) error {
	pods, err := a.Pods(ctx, r.Cluster.Client)
	if err = cmp.Or(err, r.CheckRuns(ctx, a.App, a.build)); err != nil {
		return err
	}
	isOutdated := func(pod corev1.Pod) bool {
		return slices.ContainsFunc(a.outdated, func(old corev1.Pod) bool { return old.UID == pod.UID })
	}
	if a.editDue || slices.ContainsFunc(pods, isOutdated) {

		return errors.New("a pod is from before the last edit")
	}
	a.outdated = nil
	return nil
}
