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
func sources(namespace string, spec *corev1.PodSpec) (all []string) {
	add := func(kind, name string) {
		all = append(all, kinds.Source(kind, namespace, strings.ToValidUTF8(fmt.Sprintf("%.253s", name), "?")))
	}
	configMap, secret := kinds.ConfigMap.Name, kinds.Secret
	for _, volume := range spec.Volumes {
		switch {
		case volume.ConfigMap != nil:
			add(configMap, volume.ConfigMap.Name)
		case volume.Secret != nil:
			add(secret, volume.Secret.SecretName)
		case volume.Projected != nil && !strings.HasPrefix(volume.Name, "kube-api-access-"): // Kubernetes gives every pod that one
			for _, part := range volume.Projected.Sources {
				if part.ConfigMap != nil {
					add(configMap, part.ConfigMap.Name)
				} else if part.Secret != nil {
					add(secret, part.Secret.Name)
				}
			}
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				add(configMap, from.ConfigMapKeyRef.Name)
			} else if from != nil && from.SecretKeyRef != nil {
				add(secret, from.SecretKeyRef.Name)
			}
		}
		for _, from := range container.EnvFrom {
			if from.ConfigMapRef != nil {
				add(configMap, from.ConfigMapRef.Name)
			} else if from.SecretRef != nil {
				add(secret, from.SecretRef.Name)
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Hasher hashes the data of ConfigMaps or Secrets.
type Hasher struct {
	// Key keeps whoever reads the hash from trying out guesses.
	Key []byte
}

// contents includes the name, so that equal Secrets do not show as such.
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
	_ = json.NewEncoder(hash).Encode(parts) // they were read from JSON
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
