package live

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/rules"
)

// Rules returns the rules of one kind, or only the one that has a name unless that is "". There are none if discovery
// confirms that the CRD is not installed. Callers that share the read also share the compiling.
func (r *Reader) Rules(ctx context.Context, kind, name string) (*rules.Set, error) {
	return r.ruleSets.Get(kind+"/"+name, r.after, func() (*rules.Set, error) {
		listed, err := r.listNow(ctx, kube.Listing{Resource: kube.Known(kind), Name: name}, nil)
		if apierrors.IsNotFound(err) { // A proxy, or an API server that is starting, sends a 404 too.
			err = r.whyUnlisted(ctx, kind)
		}
		if err != nil && !kube.IsNotServed(err) {
			return nil, err
		}
		set := jobs.All.NewRuleSet()
		for _, fact := range listed {
			set.Put(fact)
		}
		return set, nil
	})
}

// whyUnlisted asks discovery about a kind of rule whose list was not found. It always returns an error.
func (r *Reader) whyUnlisted(ctx context.Context, kind string) error {
	r.cluster.Forget(kube.Known(kind).Kind)
	if _, err := r.cluster.Resolve(ctx, kube.Known(kind).Kind); err != nil {
		return err
	}
	return fmt.Errorf("%w: %s is listed, and not served yet", kube.ErrDiscovery, kind)
}
