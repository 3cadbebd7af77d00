package facts

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// sources returns the ConfigMaps and Secrets that a pod reads through its volumes and its environment.
func sources(namespace string, spec *corev1.PodSpec) []string {
	list := referenceList{namespace: namespace}
	list.addSources(spec)
	return list.sorted()
}

func (l *referenceList) addSources(spec *corev1.PodSpec) {
	for i := range spec.Volumes {
		l.addSourceVolume(&spec.Volumes[i])
	}
	for i := range spec.InitContainers {
		l.addEnvironment(spec.InitContainers[i].Env, spec.InitContainers[i].EnvFrom)
	}
	for i := range spec.Containers {
		l.addEnvironment(spec.Containers[i].Env, spec.Containers[i].EnvFrom)
	}
}

func (l *referenceList) addSourceVolume(volume *corev1.Volume) {
	// Kubernetes adds this volume for the service account's token. A change of what is in it is no cause for a reload.
	isNoSource := l.only == "" && strings.HasPrefix(volume.Name, "kube-api-access-")
	switch {
	case volume.ConfigMap != nil:
		l.add(kinds.ConfigMap.Name, volume.ConfigMap.Name)
	case volume.Secret != nil:
		l.add(kinds.Secret, volume.Secret.SecretName)
	case volume.Projected != nil && !isNoSource:
		for _, part := range volume.Projected.Sources {
			if part.ConfigMap != nil {
				l.add(kinds.ConfigMap.Name, part.ConfigMap.Name)
			} else if part.Secret != nil {
				l.add(kinds.Secret, part.Secret.Name)
			}
		}
	}
}

func (l *referenceList) addEnvironment(variables []corev1.EnvVar, sources []corev1.EnvFromSource) {
	for _, variable := range variables {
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
	for _, from := range sources {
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
	return &pb.Contents{
		Hash:  h.sum(object.GetNamespace(), object.GetName(), text, binary),
		KeyId: h.keyID(),
		Keys:  int32(len(text) + len(binary)),
		ByKey: h.byKey(object),
	}
}

// keyID identifies the key, or is "" if there is no key or no hasher.
func (h *Hasher) keyID() string {
	if h == nil || h.Key == nil {
		return ""
	}
	return h.sum()[:8]
}

func (h *Hasher) sum(parts ...any) string {
	hash := hmac.New(sha256.New, h.Key)
	_ = json.NewEncoder(hash).Encode(parts) // The parts were read from JSON, and so can be encoded.
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
