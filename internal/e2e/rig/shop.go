package rig

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// ShopImage is the sample workloads' tag. The simulated node looks it up in the sandbox's own registry.
const ShopImage = "registry.example.com/shop/web:dev"

// ShopGuide describes the sample workloads.
const ShopGuide = `  web     Deployment, pulls Always        sexton.dev/refresh: auto
  api     Deployment, pulls IfNotPresent  sexton.dev/refresh: auto
  db      StatefulSet, pulls Always       sexton.dev/refresh: evict
  legacy  Deployment, pulls Always        not opted in
`

// Shop is the sample workloads of the demo and the sandbox.
type Shop struct {
	OptedIn   []App
	Bystander App
}

// OpenShop pushes build v1, and deploys the sample workloads on it.
func (r *Rig) OpenShop(ctx context.Context) (*Shop, error) {
	shop := &Shop{
		OptedIn: []App{
			{Namespace: "shop", Name: "web", Image: ShopImage, Replicas: 2, Refresh: "auto"},
			{Namespace: "shop", Name: "api", Image: ShopImage, Policy: corev1.PullIfNotPresent, Refresh: "auto"},
			{Namespace: "shop", Name: "db", Kind: "StatefulSet", Image: ShopImage, Replicas: 2, Refresh: "evict"},
		},
		Bystander: App{Namespace: "shop", Name: "legacy", Image: ShopImage},
	}
	if _, err := r.Registry.PushAs(ctx, ShopImage, sandbox.Build{Name: "v1"}); err != nil {
		return nil, err
	}
	if err := CreateNamespace(ctx, r.Cluster.Client, "shop"); err != nil {
		return nil, err
	}
	return shop, r.Deploy(ctx, "v1", append([]App{shop.Bystander}, shop.OptedIn...)...)
}

// JoinManagement starts a second control plane with a namespace shop, and a watcher that joins it to a running Sexton
// under the name management. That Sexton must have been given --nats-listen.
func (r *Rig) JoinManagement(ctx context.Context, sexton *Process) (*sandbox.Cluster, *Process, error) {
	cluster, err := r.AddCluster(ctx, "management", false)
	if err != nil {
		return nil, nil, err
	}
	if _, err := cluster.Kubectl(ctx, "", "create", "namespace", "shop"); err != nil {
		return nil, nil, err
	}
	watcher, err := r.Binary.Launch(ctx, r.Dir, nil, "serve", "watcher",
		"--nats", "nats://"+sexton.NATS, "--cluster", "management="+cluster.Kubeconfig)
	if err == nil {
		err = watcher.AwaitReady(ctx)
	}
	if err != nil && watcher != nil {
		watcher.Kill()
	}
	return cluster, watcher, err
}
