package kube

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
)

// Resource is where a cluster serves a kind.
type Resource struct {
	Kind       kinds.Kind
	Plural     string
	Namespaced bool
	// Whole asks for the contents of objects. Otherwise only the metadata travels, unless the kind is built in.
	Whole bool

	forEvents bool
}

// Events is where Sexton writes its Kubernetes Events.
var Events = Resource{Kind: kinds.Kind{APIVersion: "v1", Name: "Event"}, Plural: "events", Namespaced: true, forEvents: true}

// Known returns the resource of a built-in kind or a kind of rule, which needs no discovery.
func Known(kind string) Resource {
	resource := Resource{Kind: kinds.Kind{APIVersion: kinds.AppsVersion, Name: kind}, Plural: strings.ToLower(kind) + "s", Namespaced: true}
	switch {
	case rules.IsKind(kind):
		resource.Kind.APIVersion, resource.Namespaced, resource.Whole = rules.APIVersion, false, true
	case kind == kinds.Pod || kind == kinds.Namespace:
		resource.Kind.APIVersion, resource.Namespaced = "v1", kind == kinds.Pod
	}
	return resource
}

func (r Resource) typed() bool { return r.forEvents || slices.Contains(kinds.BuiltIn, r.Kind.Key()) }

// Request starts a request. An empty namespace means all, and a cluster-scoped kind has none.
//
// Only a patient client retries it: a throttled call would hold a worker for as long as the server asks.
func (c *Cluster) Request(verb string, resource Resource, namespace string) *rest.Request {
	var request *rest.Request
	switch {
	case !resource.typed():
		request = resource.accept(c.untyped.Verb(verb).AbsPath(versionPath(resource.Kind.APIVersion)), "PartialObjectMetadata")
	case resource.Kind.APIVersion == kinds.AppsVersion:
		request = c.apps.Verb(verb)
	default:
		request = c.core.Verb(verb)
	}
	return request.NamespaceIfScoped(namespace, resource.Namespaced && namespace != "").Resource(resource.Plural).MaxRetries(c.retries)
}

// accept asks for metadata alone, where that is enough. An extension server may send whole objects anyway.
func (r Resource) accept(request *rest.Request, as string) *rest.Request {
	if r.Whole || r.typed() {
		return request
	}
	return request.SetHeader("Accept", runtime.ContentTypeJSON+";as="+as+";g=meta.k8s.io;v=v1,"+runtime.ContentTypeJSON)
}

func versionPath(apiVersion string) string {
	if strings.Contains(apiVersion, "/") {
		return "/apis/" + apiVersion
	}
	return "/api/" + apiVersion
}
