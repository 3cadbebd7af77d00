package kube

import (
	// As in kubectl, this makes a kubeconfig's auth-provider work for oidc, and name its successor for gcp and azure.
	_ "k8s.io/client-go/plugin/pkg/client/auth"
	"k8s.io/client-go/rest"
)

// lenientPersister writes a renewed OIDC token to the kubeconfig if it can. If that is read-only, as in a Secret's volume,
// the token stays in memory: an error would make client-go throw it away, with the refresh token perhaps used up.
type lenientPersister struct {
	kubeconfig rest.AuthProviderConfigPersister
}

func (p lenientPersister) Persist(config map[string]string) error {
	if p.kubeconfig != nil {
		_ = p.kubeconfig.Persist(config)
	}
	return nil
}
