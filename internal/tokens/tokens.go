// Package tokens says who may do what with the API. No error or formatting of a token shows its secret, and secrets are
// compared in constant time.
package tokens

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Scope is what a token is for.
type Scope string

// The scopes. Admin includes the others.
const (
	Push  Scope = "push"
	Read  Scope = "read"
	Admin Scope = "admin"
)

// RootName is the name of the token that allows everything.
const RootName = "SEXTON_TOKEN"

// Token is one credential. Its secret never leaves this package.
type Token struct {
	Name  string
	Scope Scope
	// Clusters and Namespaces are empty for all.
	Clusters   []string
	Namespaces namespaces.Set

	images imagename.Globs
	// secret is a function, so that no formatting of a Token can print it.
	secret func() []byte
	hash   [sha256.Size]byte
}

// Anyone stands for the caller of an API that has no tokens.
var Anyone = &Token{Scope: Admin}

// New returns a token with no limits beyond its scope.
func New(name, secret string, scope Scope) *Token {
	return &Token{Name: name, Scope: scope, secret: func() []byte { return []byte(secret) }, hash: sha256.Sum256([]byte(secret))}
}

// Refusal says what a token may not do.
type Refusal string

func (r Refusal) Error() string { return string(r) }

func (t *Token) refuse(format string, args ...any) error {
	return Refusal(fmt.Sprintf("the token %q ", t.Name) + fmt.Sprintf(format, args...))
}

// Need refuses unless the token has one of the scopes.
func (t *Token) Need(scopes ...Scope) error {
	if t.Scope == Admin || slices.Contains(scopes, t.Scope) {
		return nil
	}
	return t.refuse("has the scope %s, and this needs %s", t.Scope, scopes[0])
}

// NeedImage refuses a fully qualified tag that is outside the token's globs.
func (t *Token) NeedImage(tag string) error {
	if !t.images.Match(tag) {
		return t.refuse("is not for %.300q", tag)
	}
	return nil
}

// NeedCluster refuses a cluster that is not among the token's. An empty name means all.
func (t *Token) NeedCluster(name string) error {
	if len(t.Clusters) > 0 && !slices.Contains(t.Clusters, name) {
		return t.refuse("is only for the clusters %q; name one with --cluster", t.Clusters)
	}
	return nil
}

// NeedNamespaces refuses namespaces that are not all among the token's. An empty set means all, and what is in none.
func (t *Token) NeedNamespaces(wanted namespaces.Set) error {
	if !t.Namespaces.Includes(wanted) {
		return t.refuse("is only for the namespaces %s", t.Namespaces)
	}
	return nil
}

// Admit refuses a push that the token may not announce. It also makes the token's name the push's sender, and narrows a push
// to the token's clusters and namespaces.
func (t *Token) Admit(push *pb.Push) error {
	if err := t.NeedImage(push.GetImage()); err != nil {
		return err
	}
	push.Sender = t.Name
	push.OnlyNamespaces = t.Namespaces
	if len(push.GetClusters()) == 0 {
		push.Clusters = t.Clusters
	}
	for _, cluster := range push.GetClusters() {
		if err := t.NeedCluster(cluster); err != nil {
			return err
		}
	}
	return nil
}
