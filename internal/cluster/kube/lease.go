package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// DefaultLease is the Lease by which installations of Sexton notice each other, unless they are given another. Every cluster
// has its namespace.
const DefaultLease = "kube-system/sexton"

// LeaseName names Sexton's own Lease in a cluster.
type LeaseName struct {
	Namespace, Name string
}

// ParseLeaseName reads NAMESPACE/NAME.
func ParseLeaseName(text string) (LeaseName, error) {
	namespace, name, _ := strings.Cut(strings.TrimSpace(text), "/")
	if len(validation.IsDNS1123Label(namespace)) > 0 || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return LeaseName{}, fmt.Errorf("%.100q is not NAMESPACE/NAME, such as %s", text, DefaultLease)
	}
	return LeaseName{namespace, name}, nil
}

func (n LeaseName) String() string { return n.Namespace + "/" + n.Name }

var leases = Resource{Kind: kinds.Lease, Plural: "leases", Namespaced: true, Whole: true}

func (c *Cluster) leaseRequest(verb string) *rest.Request {
	return c.Request(verb, leases, c.Lease.Namespace).SetHeader("Accept", runtime.ContentTypeJSON)
}

// GetLease reads the Lease. If there is none, it returns an empty one that PutLease creates.
func (c *Cluster) GetLease(ctx context.Context) (*coordinationv1.Lease, error) {
	name := c.Lease
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
	body, err := bodyOf(c.leaseRequest(http.MethodGet).Name(name.Name).Do(ctx))
	if IsGone(err, name.Name) {
		return lease, nil
	}
	if err != nil {
		return nil, err
	}
	return lease, json.Unmarshal(body, lease)
}

// PutLease stores a Lease unless it has changed since it was read. It creates one by an update too, since RBAC cannot
// limit a POST to one name.
func (c *Cluster) PutLease(ctx context.Context, lease *coordinationv1.Lease) error {
	body, err := json.Marshal(lease)
	if err != nil {
		return err
	}
	return c.leaseRequest(http.MethodPut).Name(lease.Name).Param("fieldManager", FieldManager).
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Error()
}

// WatchLease sends the Lease as it is, and then each change.
func (c *Cluster) WatchLease(ctx context.Context) (watch.Interface, error) {
	options := metav1.ListOptions{Watch: true, FieldSelector: selectName(c.Lease.Name)}
	return c.leaseRequest(http.MethodGet).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Watch(ctx)
}
