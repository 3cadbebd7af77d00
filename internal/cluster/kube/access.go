package kube

import (
	"context"
	"encoding/json"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Whoami returns the user that the cluster takes this connection for.
func (c *Cluster) Whoami(ctx context.Context) (string, error) {
	var review authenticationv1.SelfSubjectReview
	err := c.review(ctx, "/apis/authentication.k8s.io/v1/selfsubjectreviews", &review)
	return review.Status.UserInfo.Username, err
}

// May asks the cluster whether this connection has a right.
func (c *Cluster) May(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, error) {
	review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
	err := c.review(ctx, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review)
	return review.Status.Allowed, err
}

// review posts a question that every user may ask, and that stores nothing.
func (c *Cluster) review(ctx context.Context, path string, review runtime.Object) error {
	body, err := json.Marshal(review)
	if err != nil {
		return err
	}
	answer, err := c.untyped.Post().AbsPath(path).
		SetHeader("Content-Type", runtime.ContentTypeJSON).
		SetHeader("Accept", runtime.ContentTypeJSON).
		Body(body).DoRaw(ctx)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, review)
}
