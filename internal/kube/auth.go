package kube

import (
	// As in kubectl, this makes a kubeconfig's auth-provider work for oidc, and name its successor for gcp and azure.
	_ "k8s.io/client-go/plugin/pkg/client/auth"
)
