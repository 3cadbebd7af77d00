package watcher

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/image/registry"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/usage"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The watcher is the one service that reads pull secrets, so that they stay in their cluster and out of the bus. It reads
// them anew for each look-up, and so follows a rotation at once.

const (
	// maxPullSecrets bounds those of one look-up.
	maxPullSecrets = 32
	// secretTimeout leaves the most of a look-up's time to the registry.
	secretTimeout = 3 * time.Second
)

var secretsResource = kube.Resource{Kind: kinds.SecretKind, Plural: "secrets", Namespaced: true, Whole: true}

// withAccounts adds to the rules of a cluster the need to know which ServiceAccounts have pull secrets.
func (w *Watcher) withAccounts(local []*rules.Common) []*rules.Common {
	if w.Registry == nil {
		return local
	}
	need := rules.Need{Kind: usage.ServiceAccount, Field: new(fieldpath.NewPullSecrets())}
	return append(slices.Clip(local), &rules.Common{Needs: []rules.Need{need}})
}

// askRegistry answers a query with the pull secrets that it names.
func (w *Watcher) askRegistry(ctx context.Context, query *pb.RegistryQuery) *pb.RegistryAnswer {
	names := query.GetPullSecrets()[:min(len(query.GetPullSecrets()), maxPullSecrets)]
	if !kube.IsName(query.GetNamespace()) || len(names) == 0 {
		return &pb.RegistryAnswer{
			Problem: "the look-up names no pull secret, or no namespace", NoLogin: true, Selections: query.GetSelections(),
		}
	}
	secrets := make([]*corev1.Secret, len(names))
	problems := make([]string, len(names))
	var reading sync.WaitGroup
	for i, name := range names {
		reading.Go(func() { secrets[i], problems[i] = w.readPullSecret(ctx, query.GetNamespace(), name) })
	}
	reading.Wait()
	keyring := registry.NewKeyring(w.Cluster.Name, query.GetNamespace())
	for i, secret := range secrets {
		if secret == nil {
			keyring.AddProblem(names[i], problems[i])
		} else {
			keyring.Add(secret)
		}
	}
	return w.Registry.With(keyring).Answer(ctx, query, time.Time{})
}

// readPullSecret returns a Secret, or else a problem that completes "the pull secret NAME".
func (w *Watcher) readPullSecret(ctx context.Context, namespace, name string) (_ *corev1.Secret, problem string) {
	const missing = "does not exist; create it, or correct its name"
	if !kube.IsName(name) {
		return nil, missing
	}
	ctx, cancel := context.WithTimeout(ctx, secretTimeout)
	defer cancel()
	object, err := w.Cluster.Get(ctx, secretsResource, namespace, name)
	switch {
	case apierrors.IsForbidden(err):
		return nil, "may not be read; let the watcher get Secrets in " + namespace + ", as the chart's registries.usePullSecrets does"
	case err != nil:
		return nil, "could not be read, since the API server failed; see `sexton status`"
	case object == nil:
		return nil, missing
	}
	secret, err := kinds.As[corev1.Secret](object)
	if err != nil { // The error may quote the Secret.
		return nil, "is not a Secret as the API server sent it; check any proxy in between"
	}
	return secret, ""
}
