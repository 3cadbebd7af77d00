package facts

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/usage"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// AddWords indexes the names that an object may mention. They are its contents, and never go into a fact.
func AddWords(words usage.Words, from usage.Mentioner, object runtime.Object) error {
	metadata, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	source := &pb.Ref{ApiVersion: from.APIVersion, Kind: from.Name, Namespace: metadata.GetNamespace(), Name: metadata.GetName()}
	add := func(text string) { words.Add(source, text) }

	if from.OnlyOwners {
		if from.Kind == kinds.ServiceKind || from.Kind == kinds.ClaimKind { // A certificate or a driver's login is named there.
			addSettings(metadata.GetAnnotations(), add)
		}
		addOwners(words, source, metadata)
		return nil
	}
	if slices.Contains(usage.WithTemplates, from.Kind) {
		addSettings(metadata.GetAnnotations(), add)
		addPrograms(from.Kind, object, add)
		return nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	if from.Below != nil {
		addBelow(content, from.Below, add)
		addOwners(words, source, metadata)
	} else if !isReport(content, metadata) {
		addAll(specOf(content), add)
		addSettings(metadata.GetAnnotations(), add)
		addOwners(words, source, metadata)
	}
	return nil
}

// addOwners counts a ServiceAccount as the owner of its tokens, which Kubernetes deletes with it.
func addOwners(words usage.Words, source *pb.Ref, metadata metav1.Object) {
	for _, owner := range metadata.GetOwnerReferences() {
		if owner.APIVersion == "v1" {
			words.AddOwner(source, owner.Kind, owner.Name)
		}
	}
	if account := metadata.GetAnnotations()[corev1.ServiceAccountNameKey]; account != "" {
		words.AddOwner(source, kinds.ServiceAccount, account)
	}
}

// addPrograms adds what the programs of a pod or a template are told. A template that cannot be read has references that
// stand for its whole namespace, and so needs no words.
func addPrograms(kind kinds.Kind, object runtime.Object, add func(string)) {
	if pod, isPod := object.(*corev1.Pod); isPod {
		addCommandLines(&pod.Spec, add)
	} else if workload, err := readWorkload(kind, object); workload.Template != nil && err == nil {
		addCommandLines(&workload.Template.Spec, add)
		addSettings(workload.Template.Annotations, add)
	}
}

// addCommandLines adds commands, arguments, environment values and the settings of volumes' drivers. They often name an
// object to read through the API.
func addCommandLines(spec *corev1.PodSpec, add func(string)) {
	for i := range spec.Volumes {
		if driver := spec.Volumes[i].CSI; driver != nil {
			addSettings(driver.VolumeAttributes, add)
		}
	}
	for i := range spec.InitContainers {
		addContainer(&spec.InitContainers[i], add)
	}
	for i := range spec.Containers {
		addContainer(&spec.Containers[i], add)
	}
	for i := range spec.EphemeralContainers {
		addContainer((*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon), add)
	}
}

func addContainer(container *corev1.Container, add func(string)) {
	texts := slices.Concat(container.Command, container.Args)
	for _, variable := range container.Env {
		texts = append(texts, variable.Value)
	}
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if probe != nil && probe.Exec != nil {
			texts = append(texts, probe.Exec.Command...)
		}
	}
	if hooks := container.Lifecycle; hooks != nil {
		for _, hook := range []*corev1.LifecycleHandler{hooks.PostStart, hooks.PreStop} {
			if hook != nil && hook.Exec != nil {
				texts = append(texts, hook.Exec.Command...)
			}
		}
	}
	for _, text := range texts {
		add(text)
	}
}

// addSettings adds the annotations or attributes that name what to reload for, or what a sidecar or a driver is to read.
func addSettings(annotations map[string]string, add func(string)) {
	for key, value := range annotations {
		if containsAny(key, []string{"reload", "configmap", "secret"}) {
			add(value)
		}
	}
}

// containsAny reports whether a name contains one of some parts, which are in lower case.
func containsAny(name string, parts []string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
}

// isReport reports whether a custom resource only describes an object that could be unused, as those of scanners do.
func isReport(content map[string]any, metadata metav1.Object) bool {
	couldBeUnused := func(owner metav1.OwnerReference) bool {
		return owner.APIVersion == "v1" && usage.UsableOf(owner.Kind) != nil
	}
	return content["spec"] == nil && slices.ContainsFunc(metadata.GetOwnerReferences(), couldBeUnused)
}

// specOf returns the settings of a custom resource. Some kinds have them at the top, in place of a spec.
func specOf(content map[string]any) any {
	if spec := content["spec"]; spec != nil {
		return spec
	}
	settings := maps.Clone(content)
	for _, name := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(settings, name)
	}
	return settings
}

// addAll adds every string in a value. A key counts too if it has a dash or a dot, which the name of a field rarely has.
func addAll(value any, add func(string)) {
	switch value := value.(type) {
	case string:
		add(value)
	case []any:
		for _, item := range value {
			addAll(item, add)
		}
	case map[string]any:
		for key, member := range value {
			if key == rules.LastApplied { // It repeats the whole object.
				continue
			}
			if strings.ContainsAny(key, "-.") && !strings.Contains(key, "/") {
				add(key)
			}
			addAll(member, add)
		}
	}
}

// addBelow is addAll for the fields, at any depth, whose name contains one of some parts.
func addBelow(value any, parts []string, add func(string)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			addBelow(item, parts, add)
		}
	case map[string]any:
		for key, member := range value {
			if containsAny(key, parts) {
				addAll(member, add)
			} else if key != "managedFields" {
				addBelow(member, parts, add)
			}
		}
	}
}
