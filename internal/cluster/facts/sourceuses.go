package facts

import (
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/sourcekeys"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// maxKeyNames and maxKeyName bound what a fact says of a ConfigMap's keys in words.
	maxKeyNames = 8
	maxKeyName  = 60
)

// NoteSourceUses adds to the fact of a workload or a pod which keys it reads of its sources. It is no part of a Lens,
// since only the planner needs this, and only the watcher has the hasher for Secrets. Without one, a Secret counts as
// read whole.
func NoteSourceUses(fact *pb.Object, object runtime.Object, secrets *Hasher) {
	if pod, isPod := object.(*corev1.Pod); isPod && len(fact.GetPod().GetSources()) > 0 {
		fact.GetPod().SourceUses = readingsOf(pod.Namespace, &pod.Spec).uses(fact.GetPod().GetSources(), secrets)
	} else if workload := fact.GetWorkload(); len(workload.GetSources()) > 0 {
		spec, _ := kinds.WorkloadOf(fact.GetRef()).Read(object) // The sources came from the same read.
		workload.SourceUses = readingsOf(fact.GetRef().GetNamespace(), &spec.Template.Spec).uses(workload.GetSources(), secrets)
	} else {
		return
	}
	if isTooLarge(fact) {
		dropKeys(fact)
	}
}

// dropKeys takes out all that a fact says of single keys, so that every key counts.
func dropKeys(fact *pb.Object) {
	if pod := fact.GetPod(); pod != nil {
		pod.SourceUses = nil
	}
	if workload := fact.GetWorkload(); workload != nil {
		workload.SourceUses = nil
	}
	if contents := fact.GetContents(); contents != nil {
		contents.ByKey = nil
	}
}

// reading is how a pod reads one source.
type reading struct {
	whole bool
	keys  map[string]bool
}

// readings holds a pod's readings by source. A source that is only in volumes which no container mounts has none.
type readings struct {
	namespace string
	bySource  map[string]*reading
}

func readingsOf(namespace string, spec *corev1.PodSpec) readings {
	r := readings{namespace: namespace, bySource: map[string]*reading{}}
	volumes := map[string]*corev1.Volume{}
	for i := range spec.Volumes {
		volumes[spec.Volumes[i].Name] = &spec.Volumes[i]
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			r.addEnvironment(&containers[i])
			for _, mount := range containers[i].VolumeMounts {
				r.addMount(volumes[mount.Name], mount.SubPath)
			}
		}
	}
	return r
}

func (r readings) of(kind, name string) *reading {
	source := kinds.Source(kind, r.namespace, name)
	if r.bySource[source] == nil {
		r.bySource[source] = &reading{keys: map[string]bool{}}
	}
	return r.bySource[source]
}

func (r readings) addEnvironment(container *corev1.Container) {
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
		case from.ConfigMapKeyRef != nil:
			r.of(kinds.ConfigMap.Name, from.ConfigMapKeyRef.Name).keys[from.ConfigMapKeyRef.Key] = true
		case from.SecretKeyRef != nil:
			r.of(kinds.Secret, from.SecretKeyRef.Name).keys[from.SecretKeyRef.Key] = true
		}
	}
	for _, from := range container.EnvFrom {
		if from.ConfigMapRef != nil {
			r.of(kinds.ConfigMap.Name, from.ConfigMapRef.Name).whole = true
		} else if from.SecretRef != nil {
			r.of(kinds.Secret, from.SecretRef.Name).whole = true
		}
	}
}

// addMount takes a nil volume for one of a StatefulSet's claims. A mount with a subPathExpr has no subPath, and so counts
// as one of the whole volume.
func (r readings) addMount(volume *corev1.Volume, subPath string) {
	switch {
	case volume == nil:
	case volume.ConfigMap != nil:
		r.of(kinds.ConfigMap.Name, volume.ConfigMap.Name).addFiles(volume.ConfigMap.Items, subPath)
	case volume.Secret != nil:
		r.of(kinds.Secret, volume.Secret.SecretName).addFiles(volume.Secret.Items, subPath)
	case volume.Projected != nil:
		for _, part := range volume.Projected.Sources {
			if part.ConfigMap != nil {
				r.of(kinds.ConfigMap.Name, part.ConfigMap.Name).addFiles(part.ConfigMap.Items, subPath)
			} else if part.Secret != nil {
				r.of(kinds.Secret, part.Secret.Name).addFiles(part.Secret.Items, subPath)
			}
		}
	}
}

// addFiles adds the keys that a mount shows. Without items, each key is a file of its own name.
func (r *reading) addFiles(items []corev1.KeyToPath, subPath string) {
	subPath = path.Clean(subPath)
	// The kubelet keeps the files under ..data, so a path that begins like that may lead to any of them.
	showsAll := subPath == "." || strings.HasPrefix(subPath, "..")
	for _, item := range items {
		if showsAll || strings.HasPrefix(path.Clean(item.Path)+"/", subPath+"/") {
			r.keys[item.Key] = true
		}
	}
	if len(items) == 0 && showsAll {
		r.whole = true
	} else if len(items) == 0 {
		r.keys[subPath] = true
	}
}

// uses returns nil if all of the sources count as read whole, as do those whose keys would pass the limit.
func (r readings) uses(sources []string, secrets *Hasher) *pb.SourceUses {
	all := &pb.SourceUses{}
	room := sourcekeys.MaxUsed
	for i, source := range atMost(sources, sourcekeys.MaxSources) {
		use := r.bySource[source].use(source, secrets, room)
		if use == nil {
			continue
		}
		use.Source = uint32(i)
		room -= len(use.GetKeys())
		all.Uses = append(all.Uses, use)
		if all.GetKeyId() == "" && strings.HasPrefix(source, kinds.Secret) {
			all.KeyId = secrets.keyID()
		}
	}
	if len(all.GetUses()) == 0 {
		return nil
	}
	return all
}

// use returns nil if the source counts as read whole.
func (r *reading) use(source string, secrets *Hasher, room int) *pb.SourceUse {
	if r == nil {
		return &pb.SourceUse{Unmounted: true}
	}
	kind, namespace, name := kinds.SplitSource(source)
	hasher := &Hasher{}
	if kind == kinds.Secret {
		hasher = secrets
	}
	if r.whole || len(r.keys) > room || hasher == nil {
		return nil
	}
	use, ofSource := &pb.SourceUse{}, hasher.forKeysOf(namespace, name)
	for _, key := range slices.Sorted(maps.Keys(r.keys)) {
		use.Keys = append(use.Keys, ofSource.sum(key))
		if kind != kinds.Secret && len(use.GetNames()) < maxKeyNames {
			use.Names = append(use.Names, truncate(strings.ToValidUTF8(key, "?"), maxKeyName))
		}
	}
	slices.Sort(use.Keys)
	return use
}
