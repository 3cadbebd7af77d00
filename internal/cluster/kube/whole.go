package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Whole reads an object with every field that the server has, known to this program or not.
func (c *Cluster) Whole(ctx context.Context, resource Resource, ref *pb.Ref) (*unstructured.Unstructured, error) {
	return wholeOf(c.inJSON(http.MethodGet, resource, ref.GetNamespace()).Name(ref.GetName()).Do(ctx))
}

// Create makes an object, or with dryRun has the server check it. Only package gate calls it.
func (c *Cluster) Create(
	ctx context.Context, resource Resource, object *unstructured.Unstructured, dryRun bool,
) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	request := c.inJSON(http.MethodPost, resource, object.GetNamespace()).
		Param("fieldManager", FieldManager).
		SetHeader("Content-Type", runtime.ContentTypeJSON)
	if dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	return wholeOf(request.Body(body).Do(ctx))
}

// inJSON is Request without protobuf, whose types would drop the fields that this program does not know.
func (c *Cluster) inJSON(verb string, resource Resource, namespace string) *rest.Request {
	return c.untyped.Verb(verb).AbsPath(versionPath(resource.Kind.APIVersion)).SetHeader("Accept", runtime.ContentTypeJSON).
		NamespaceIfScoped(namespace, resource.Namespaced).Resource(resource.Plural).MaxRetries(c.retries)
}

func wholeOf(result rest.Result) (*unstructured.Unstructured, error) {
	body, err := bodyOf(result)
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	if object.UnmarshalJSON(body) != nil { // The decoder's error would quote the body, which may be a Secret.
		return nil, errors.New("the API server's answer is not an object")
	}
	return object, nil
}
