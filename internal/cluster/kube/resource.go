package kube

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
)

// The API versions of the typed clients.
var (
	coreVersion = corev1.SchemeGroupVersion.String()
	appsVersion = appsv1.SchemeGroupVersion.String()
)

// Resource is where a cluster serves a kind.
type Resource struct {
	Kind       kinds.Kind
	Plural     string
	Namespaced bool
	// Whole asks for the contents of objects. Otherwise only the metadata travels, unless the kind is in kinds.BuiltIn.
	Whole bool

	// forEvents makes the resource typed, though it is not watched.
	forEvents bool
}

// Events is where Sexton writes its Kubernetes Events.
var Events = Resource{Kind: kinds.Kind{APIVersion: "v1", Name: "Event"}, Plural: "events", Namespaced: true, forEvents: true}

// Known returns the resource of a kind of rule, or of a key in kinds.BuiltIn. It needs no discovery.
func Known(key string) Resource {
	if row := kinds.Workloads.WithKey(key); row != nil {
		return Resource{Kind: row.Kind, Plural: row.Plural, Namespaced: true}
	}
	plural := strings.ToLower(key) + "s"
	if rules.IsKind(key) {
		return Resource{Kind: kinds.Kind{APIVersion: rules.APIVersion, Name: key}, Plural: plural, Whole: true}
	}
	return Resource{Kind: kinds.Known(key), Plural: plural, Namespaced: key == kinds.Pod}
}

// typed reports whether objects travel as protobuf, and are decoded into the types of k8s.io/api. That takes far less memory
// than JSON, and so is done for the kinds that are always watched, where one of the typed clients has their group.
func (r Resource) typed() bool {
	hasClient := r.Kind.APIVersion == coreVersion || r.Kind.APIVersion == appsVersion
	return r.forEvents || hasClient && slices.Contains(kinds.BuiltIn, r.Kind.Key())
}

func (r Resource) groupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.Kind.APIVersion, r.Kind.Name)
}

// Request starts a request. An empty namespace means all, and a cluster-scoped kind has none.
//
// Only a patient client retries it: a throttled call would hold a worker for as long as the server asks.
func (c *Cluster) Request(verb string, resource Resource, namespace string) *rest.Request {
	var request *rest.Request
	switch {
	case !resource.typed():
		request = resource.accept(c.untyped.Verb(verb).AbsPath(versionPath(resource.Kind.APIVersion)), "PartialObjectMetadata")
	case resource.Kind.APIVersion == appsVersion:
		request = c.apps.Verb(verb)
	default:
		request = c.core.Verb(verb)
	}
	return request.NamespaceIfScoped(namespace, resource.Namespaced && namespace != "").Resource(resource.Plural).MaxRetries(c.retries)
}

// accept asks for metadata alone, where that is enough. An extension server may send whole objects anyway.
func (r Resource) accept(request *rest.Request, as string) *rest.Request {
	if r.Whole || r.typed() || kinds.Workloads.Find(r.Kind) != nil {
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

// Name returns the plural with the group, as kubectl and a CRD spell it.
func (r Resource) Name() string { return strings.TrimSuffix(r.Plural+"."+r.Kind.Group(), ".") }

// IsName reports whether an object can have this name.
func IsName(name string) bool { return name != "" && len(content.IsPathSegmentName(name)) == 0 }
