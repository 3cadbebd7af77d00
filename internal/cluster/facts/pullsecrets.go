package facts

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// maxPullSecrets bounds the pull secrets of one pod, template or ServiceAccount.
const maxPullSecrets = 16

// pullSecrets returns the names of a pod's pull secrets and of its ServiceAccount, or nil if it has only the defaults.
func pullSecrets(spec *corev1.PodSpec) *pb.PullSecrets {
	found := &pb.PullSecrets{Names: secretNames(spec.ImagePullSecrets)}
	if account := spec.ServiceAccountName; account != "default" && isObjectName(account) {
		found.ServiceAccount = account
	}
	if len(found.Names) == 0 && found.ServiceAccount == "" {
		return nil
	}
	return found
}

// pullSecretsField returns the names of a ServiceAccount's pull secrets, or nil if it has none.
func pullSecretsField(object runtime.Object) *pb.Field {
	account, err := kinds.As[corev1.ServiceAccount](object)
	if err != nil {
		return nil
	}
	if names := secretNames(account.ImagePullSecrets); len(names) > 0 {
		return &pb.Field{Items: names}
	}
	return nil
}

// secretNames keeps the order. Kubernetes takes any text as the name of a pull secret, and one that no Secret can have is left out.
func secretNames(references []corev1.LocalObjectReference) (names []string) {
	for _, reference := range references {
		if isObjectName(reference.Name) && !slices.Contains(names, reference.Name) && len(names) < maxPullSecrets {
			names = append(names, reference.Name)
		}
	}
	return names
}

func isObjectName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
