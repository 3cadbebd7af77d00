package live

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/usage"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ListHaving returns the objects of a kind that have one of some fields, in a namespace or with "" in all. Their facts lack
// the detail of pods and workloads, so that a large namespace takes little memory.
func (r *Reader) ListHaving(ctx context.Context, kind kinds.Kind, namespace string, fields ...fieldpath.Field) ([]*pb.Object, error) {
	var listed []*pb.Object
	err := r.resolved(ctx, kind, fields, func(resource kube.Resource) (err error) {
		listed, err = r.having.Get(readKey(resource, fields, namespace, ""), r.after, func() ([]*pb.Object, error) {
			var having []*pb.Object
			lens := r.lens(resource, fields)
			_, err := r.cluster.List(ctx, kube.Listing{
				Resource:  resource,
				Namespace: namespace,
				Begin:     func() { having = nil },
				Each: func(object runtime.Object) error {
					fact, err := lens.Fact(object)
					if len(fact.GetFields()) > 0 {
						fact.Detail = nil
						having = append(having, fact)
					}
					return err
				},
			})
			return having, err
		})
		return err
	})
	return listed, err
}

// Mentions lists the objects that may mention one in a namespace: those in that namespace, and the cluster-scoped ones.
// With "" it lists those of all namespaces.
func (r *Reader) Mentions(ctx context.Context, search usage.Search, namespace string) (usage.Mentions, error) {
	stored, err := r.Stored(ctx)
	if err != nil {
		return usage.Mentions{}, err
	}
	var (
		among    []kinds.Kind
		mentions usage.Mentions
		mu       sync.Mutex
	)
	// mustList holds the names of the resources without which nothing is proven unused.
	mustList := map[string]bool{}
	for _, resource := range stored.Resources {
		if from, isSearched := search.Mentioner(resource.Kind); isSearched {
			among = append(among, resource.Kind)
			mustList[resource.Name()] = !from.OnlyOwners && search.Covers(resource.Kind.Group())
		}
	}
	unseen, err := r.search(ctx, among, func(resource kube.Resource) ([]*pb.Object, error) {
		from, _ := search.Mentioner(resource.Kind)
		words, err := r.wordsOf(ctx, resource, from, namespace)
		mu.Lock()
		defer mu.Unlock()
		mentions.Found = append(mentions.Found, words)
		return nil, err
	})
	for _, name := range slices.Concat(unseen.Forbidden, unseen.Unanswered) {
		mentions.Unlisted = append(mentions.Unlisted, name)
		if mustList[name] {
			mentions.Unproven = append(mentions.Unproven, name)
		}
	}
	for _, version := range stored.Unanswered {
		if search.Includes(kinds.Kind{APIVersion: version}.Group()) {
			mentions.Unlisted = append(mentions.Unlisted, version)
			mentions.Unproven = append(mentions.Unproven, version)
		}
	}
	mentions.Mistake = search.Mistake(stored.Groups())
	slices.Sort(mentions.Unlisted)
	slices.Sort(mentions.Unproven)
	return mentions, err
}

func (r *Reader) wordsOf(ctx context.Context, resource kube.Resource, from usage.Mentioner, namespace string) (usage.Words, error) {
	resource.Whole = !from.OnlyOwners
	if !resource.Namespaced { // The searches of all namespaces then share one list.
		namespace = ""
	}
	list := func() (words usage.Words, err error) {
		_, err = r.cluster.List(ctx, kube.Listing{
			Resource:  resource,
			Namespace: namespace,
			Begin:     func() { words = usage.Words{} },
			Each:      func(object runtime.Object) error { return facts.AddWords(words, from, object) },
		})
		return words, err
	}
	key := wordsKey(resource, namespace)
	return remember(r, key, func() (usage.Words, error) { return r.words.Get(key, r.after, list) })
}

func wordsKey(resource kube.Resource, namespace string) string {
	return readKey(resource, nil, namespace, "/words")
}

// RememberWords spares a Remembering reader the list of a kind that its caller has made.
func (r *Reader) RememberWords(resource kube.Resource, namespace string, words usage.Words) {
	r.remembered.Store(wordsKey(resource, namespace), words)
}
