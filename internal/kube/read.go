package kube

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/sexton-dev/sexton/internal/kinds"
	"github.com/sexton-dev/sexton/internal/rules"
)

const (
	// pageSize bounds how many full objects are in memory at once.
	pageSize    = 500
	pageTimeout = time.Minute
)

// Request starts a request about a built-in kind. An empty namespace means all, or none.
//
// The client does not retry it: a throttled call would hold a worker for as long as the server asks.
func (c *Cluster) Request(verb, kind, namespace string) *rest.Request {
	client := c.apps
	if kind == kinds.Pod || kind == kinds.Namespace || kind == "Event" {
		client = c.core
	}
	return client.Verb(verb).NamespaceIfScoped(namespace, namespace != "").Resource(strings.ToLower(kind) + "s").MaxRetries(0)
}

// Get reads an object of a built-in kind. It returns nil only if the API server says that this very object does not
// exist; a 404 from anything else is an error.
func (c *Cluster) Get(ctx context.Context, kind, namespace, name string) (runtime.Object, error) {
	object, err := c.Request(http.MethodGet, kind, namespace).Name(name).Do(ctx).Get()
	if IsGone(err, name) {
		return nil, nil
	}
	return object, err
}

// IsGone reports whether err is the API server's word that the named object does not exist.
func IsGone(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

// List calls each with the objects of a kind, a page at a time, and returns the resourceVersion to watch from.
func (c *Cluster) List(ctx context.Context, kind, namespace, selector string, each func([]runtime.Object) error) (string, error) {
	options := metav1.ListOptions{Limit: pageSize, LabelSelector: selector}
	for {
		page, err := c.listPage(ctx, kind, namespace, options)
		if err != nil {
			return "", err
		}
		objects, err := meta.ExtractList(page)
		if err != nil {
			return "", err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return "", err
		}
		if err := each(objects); err != nil {
			return "", err
		}
		if options.Continue = list.GetContinue(); options.Continue == "" {
			return list.GetResourceVersion(), nil
		}
	}
}

func (c *Cluster) listPage(ctx context.Context, kind, namespace string, options metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	if kind == rules.RefreshKind {
		return c.Rules.List(ctx, options)
	}
	return c.Request(http.MethodGet, kind, namespace).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Do(ctx).Get()
}

// Watch follows a kind in all namespaces from a resourceVersion, for at most the given time.
func (c *Cluster) Watch(ctx context.Context, kind, from string, lasting time.Duration) (watch.Interface, error) {
	options := metav1.ListOptions{Watch: true, ResourceVersion: from, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(lasting.Seconds()))}
	if kind == rules.RefreshKind {
		return c.Rules.Watch(ctx, options)
	}
	return c.Request(http.MethodGet, kind, "").SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Watch(ctx)
}

// Down reports whether the API server is unreachable or says that it is not ready. While it starts or has lost
// etcd, it answers calls with 403s and 500s that are no fault of theirs.
func (c *Cluster) Down(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var code int
	c.core.Get().AbsPath("/readyz").SetHeader("Accept", "*/*").MaxRetries(0).Do(ctx).StatusCode(&code)
	return code == 0 || code >= http.StatusInternalServerError
}
