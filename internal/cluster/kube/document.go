package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Document is the JSON of an object, with every field that the server has. One read of it serves a decision and a copy.
type Document []byte

// GetDocument reads an object, and returns nil as Get does. With cached, the API server may answer with an earlier version from
// its cache, which costs it half as much.
func (c *Cluster) GetDocument(ctx context.Context, resource Resource, ref *pb.Ref, cached bool) (Document, error) {
	request := c.inJSON(http.MethodGet, resource, ref.GetNamespace()).Name(ref.GetName())
	if cached {
		request.Param("resourceVersion", "0")
	}
	body, err := bodyOf(request.Do(ctx))
	if IsGone(err, ref.GetName()) {
		return nil, nil
	}
	return body, err
}

// Decode returns a document as Get would, though it may have more, and as Whole would. The two may be the same object.
func (c *Cluster) Decode(resource Resource, document Document) (runtime.Object, *unstructured.Unstructured, error) {
	// A decoder's error would quote the document.
	notObject := errors.New("the API server's answer is not a " + resource.Kind.String())
	whole := &unstructured.Unstructured{}
	if kjson.UnmarshalCaseSensitivePreserveInts(document, &whole.Object) != nil || whole.GetUID() == "" {
		return nil, nil, notObject
	}
	whole.SetGroupVersionKind(resource.groupVersionKind()) // The items of a built-in kind's list do not repeat it.
	if !resource.typed() {
		return whole, whole, nil
	}
	typed, err := c.scheme.New(resource.groupVersionKind())
	if err != nil || kjson.UnmarshalCaseSensitivePreserveInts(document, typed) != nil {
		return nil, nil, notObject
	}
	return typed, whole, nil
}

// DocumentPage is one page of a list of documents.
type DocumentPage struct {
	ByUID map[string]Document
	// Continue is "" on the last page.
	Continue string
}

// ListDocuments reads the page of a listing that follows another, or with "" the first. It fails if that is larger than
// a page should be. Of the listing it goes only by the resource, the namespace and the selector.
func (c *Cluster) ListDocuments(ctx context.Context, listing Listing, after string, limit int) (DocumentPage, error) {
	stream, err := c.inJSON(http.MethodGet, listing.Resource, listing.Namespace).
		Param("labelSelector", listing.Selector).Param("continue", after).Param("limit", strconv.Itoa(limit)).Stream(ctx)
	if err != nil {
		return DocumentPage{}, err
	}
	defer func() { _ = stream.Close() }() // It has only been read from.
	var list struct {
		Metadata struct {
			Continue string `json:"continue"`
		} `json:"metadata"`
		Items []json.RawMessage `json:"items"`
	}
	if json.NewDecoder(io.LimitReader(stream, pageBytes)).Decode(&list) != nil {
		return DocumentPage{}, errNotList
	}
	page := DocumentPage{ByUID: map[string]Document{}, Continue: list.Metadata.Continue}
	for _, item := range list.Items {
		var object struct {
			Metadata struct {
				UID string `json:"uid"`
			} `json:"metadata"`
		}
		if kjson.UnmarshalCaseSensitivePreserveInts(item, &object) != nil {
			return DocumentPage{}, errNotList
		}
		page.ByUID[object.Metadata.UID] = Document(item)
	}
	return page, nil
}
