package facts

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// sources returns the ConfigMaps and Secrets that a pod reads through its volumes and its environment.
func sources(namespace string, spec *corev1.PodSpec) []string {
	list := sourceList{namespace: namespace}
	for i := range spec.Volumes {
		list.addVolume(&spec.Volumes[i])
	}
	for i := range spec.InitContainers {
		list.addEnvironment(&spec.InitContainers[i])
	}
	for i := range spec.Containers {
		list.addEnvironment(&spec.Containers[i])
	}
	slices.Sort(list.found)
	return slices.Compact(list.found)
}

// sourceList collects the sources of one pod.
type sourceList struct {
	namespace string
	found     []string
}

func (l *sourceList) add(kind, name string) {
	name = strings.ToValidUTF8(fmt.Sprintf("%.253s", name), "?")
	l.found = append(l.found, kinds.Source(kind, l.namespace, name))
}

func (l *sourceList) addVolume(volume *corev1.Volume) {
	isOfEveryPod := strings.HasPrefix(volume.Name, "kube-api-access-") // Kubernetes adds it for the service account's token.
	switch {
	case volume.ConfigMap != nil:
		l.add(kinds.ConfigMap.Name, volume.ConfigMap.Name)
	case volume.Secret != nil:
		l.add(kinds.Secret, volume.Secret.SecretName)
	case volume.Projected != nil && !isOfEveryPod:
		for _, part := range volume.Projected.Sources {
			if part.ConfigMap != nil {
				l.add(kinds.ConfigMap.Name, part.ConfigMap.Name)
			} else if part.Secret != nil {
				l.add(kinds.Secret, part.Secret.Name)
			}
		}
	}
}

func (l *sourceList) addEnvironment(container *corev1.Container) {
	for _, variable := range container.Env {
		from := variable.ValueFrom
		if from == nil {
			continue
		}
		if from.ConfigMapKeyRef != nil {
			l.add(kinds.ConfigMap.Name, from.ConfigMapKeyRef.Name)
		} else if from.SecretKeyRef != nil {
			l.add(kinds.Secret, from.SecretKeyRef.Name)
		}
	}
	for _, from := range container.EnvFrom {
		if from.ConfigMapRef != nil {
			l.add(kinds.ConfigMap.Name, from.ConfigMapRef.Name)
		} else if from.SecretRef != nil {
			l.add(kinds.Secret, from.SecretRef.Name)
		}
	}
}

// Hasher hashes the data of ConfigMaps or Secrets.
type Hasher struct {
	// Key makes the hash an HMAC, so that whoever reads it cannot test guesses at the data.
	Key []byte
}

// contents hashes an object's data together with its name, so that nobody can tell that two Secrets are equal.
func (h *Hasher) contents(object *unstructured.Unstructured) *pb.Contents {
	text, binary := asMap(object.Object["data"]), asMap(object.Object["binaryData"])
	contents := &pb.Contents{Hash: h.sum(object.GetNamespace(), object.GetName(), text, binary), Keys: int32(len(text) + len(binary))}
	if h.Key != nil {
		contents.KeyId = h.sum()[:8]
	}
	return contents
}

func (h *Hasher) sum(parts ...any) string {
	hash := hmac.New(sha256.New, h.Key)
	_ = json.NewEncoder(hash).Encode(parts) // The parts were read from JSON, and so can be encoded.
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
