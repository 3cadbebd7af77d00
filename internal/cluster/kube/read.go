package kube

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// Get reads an object. It returns nil only if the API server says that this very object does not exist; a 404 from
// anything else is an error.
func (c *Cluster) Get(ctx context.Context, resource Resource, namespace, name string) (runtime.Object, error) {
	object, err := resource.decode(c.Request(http.MethodGet, resource, namespace).Name(name).Do(ctx))
	if IsGone(err, name) {
		return nil, nil
	}
	return object, err
}

func (r Resource) decode(result rest.Result) (runtime.Object, error) {
	body, err := bodyOf(result)
	if err != nil {
		return nil, err
	}
	if r.typed() {
		return result.Get()
	}
	object, err := runtime.Decode(unstructured.UnstructuredJSONScheme, body)
	if err != nil { // The decoder's error would quote the body, which may be a Secret.
		return nil, errors.New("the API server's answer is not a " + r.Kind.String())
	}
	return object, nil
}

// bodyOf returns the body of an answer. Unlike the error of Result.Raw, its error has the Status that the API server sent.
func bodyOf(result rest.Result) ([]byte, error) {
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

// IsGone reports whether the API server has said that the named object does not exist. A 404 from a proxy, or one for an
// unknown resource, names no object.
func IsGone(err error, name string) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := status.ErrStatus.Details
	return details != nil && details.Name == name
}

// selectName returns the field selector for the object that has a name.
func selectName(name string) string {
	return fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
}

// Watch follows a kind in all namespaces from a resourceVersion, for at most the given time.
func (c *Cluster) Watch(ctx context.Context, resource Resource, from string, lasting time.Duration) (watch.Interface, error) {
	options := metav1.ListOptions{
		Watch:               true,
		ResourceVersion:     from,
		AllowWatchBookmarks: true,
		TimeoutSeconds:      new(int64(lasting.Seconds())),
	}
	request := c.Request(http.MethodGet, resource, "")
	return request.SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Watch(ctx)
}

// Previous returns an object as it was before its last change, or nil if the API server cannot tell. By default it
// forgets after 5 to 10 minutes. Nor can an extension server tell whose versions are not numbers.
func (c *Cluster) Previous(ctx context.Context, resource Resource, object metav1.Object) (metav1.Object, error) {
	version, notNumber := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
	if notNumber != nil || version < 2 {
		return nil, nil
	}
	resource.Whole = false
	options := metav1.ListOptions{
		ResourceVersion:      strconv.FormatUint(version-1, 10),
		ResourceVersionMatch: metav1.ResourceVersionMatchExact,
		FieldSelector:        selectName(object.GetName()),
	}
	var previous metav1.Object
	err := Persist(ctx, func() error {
		_, _, err := c.readPage(ctx, resource, object.GetNamespace(), options, func(item runtime.Object) error {
			found, _ := item.(metav1.Object) // The decoder makes no other kind of object.
			if found.GetUID() == object.GetUID() && found.GetResourceVersion() != object.GetResourceVersion() {
				previous = found
			}
			return nil
		})
		return err
	})
	if IsExpired(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) {
		return nil, nil
	}
	return previous, err
}

// HasReached reports whether the API server has come as far as a version of a kind. After a restore of etcd it may not
// have, and a watch from that version would then be silent about all that happens until it has.
func (c *Cluster) HasReached(ctx context.Context, resource Resource, version string) (bool, error) {
	resource.Whole = false
	now, _, err := c.readPage(ctx, resource, "", metav1.ListOptions{Limit: 1}, func(runtime.Object) error { return nil })
	if err != nil {
		return false, err
	}
	order, notNumbers := resourceversion.CompareResourceVersion(now.ResourceVersion, version)
	return notNumbers == nil && order >= 0, nil
}

// Down reports whether the API server is unreachable or says that it is not ready. While it starts or has lost
// etcd, it answers calls with 403s and 500s that say nothing about those calls.
func (c *Cluster) Down(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var code int
	c.core.Get().AbsPath("/readyz").SetHeader("Accept", "*/*").MaxRetries(0).Do(ctx).StatusCode(&code)
	return code == 0 || code >= http.StatusInternalServerError
}
