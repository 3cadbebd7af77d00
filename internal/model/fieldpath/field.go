package fieldpath

import (
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/expression"
	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// Shape is what a rule expects to find at a path.
type Shape string

// The shapes. A user writes the paths of the first three, and Sexton those of the others.
const (
	Selector  Shape = "selector"
	Inventory Shape = "inventory"
	Strings   Shape = "strings"
	Text      Shape = "text"
	// Stamp is an annotation, or else the label with the same key.
	Stamp Shape = "stamp"
)

// These shapes have no path. Package usage has the keys that the last three give.
const (
	// Condition is the result of a rule's expressions.
	Condition Shape = "condition"
	// References is what an object uses, among the objects of one kind.
	References Shape = "references"
	// Revision is the generation of a workload.
	Revision Shape = "revision"
	// Group is which objects share the value of a label with an object.
	Group Shape = "group"
)

// PullSecrets is the shape of the names of a ServiceAccount's pull secrets. It has no path either.
const PullSecrets Shape = "pullSecrets"

// Field is one thing that a rule reads from the objects of a kind.
type Field struct {
	Shape Shape
	// APIVersion is the version that the path was written for. A stamp is the same in all, and has none.
	APIVersion string
	Path       Path
	// Only limits the objects that the field is read from, so that a key of one ConfigMap is not published from all.
	Only Only
	// When and Since are the expressions of a Condition.
	When, Since *expression.Expression
	// Of is the key of the kind that References are to, or the label of a Group.
	Of string
	// Key names the field in facts.
	Key string

	// inMetadata is set if a field without a path can be read from an object's metadata alone.
	inMetadata bool
}

// Only picks the objects that have a label, or the one with a name. The zero value picks all.
type Only struct {
	Label, Namespace, Name string
}

// NewField returns a field with its key.
func NewField(shape Shape, apiVersion string, path Path, only Only) Field {
	key := strings.Join([]string{string(shape), apiVersion, path.String(), only.Label, only.Namespace, only.Name}, " ")
	return Field{Shape: shape, APIVersion: apiVersion, Path: path, Only: only, Key: strings.TrimSpace(key)}
}

// NewReferences returns the field that has the references from objects of one kind to those of another, given by its key.
func NewReferences(from kinds.Kind, to string) Field {
	// These kinds refer to their own kind only as owners, and what else they are for shows in their names and labels.
	onlyMetadata := from.Key() == to && (to == kinds.ConfigMap.Key() || to == kinds.ServiceAccount)
	return Field{Shape: References, Of: to, Key: string(References) + " " + to, inMetadata: onlyMetadata || to == kinds.Namespace}
}

// NewRevision returns the field that tells when a workload has been given a new spec.
func NewRevision() Field { return Field{Shape: Revision, Key: string(Revision), inMetadata: true} }

// NewGroup returns the field that groups objects by a label. With "" each namespace is one group.
func NewGroup(label string) Field {
	return Field{Shape: Group, Of: label, Key: strings.TrimSpace(string(Group) + " " + label), inMetadata: true}
}

// NewPullSecrets returns the field that has the names of a ServiceAccount's pull secrets.
func NewPullSecrets() Field { return Field{Shape: PullSecrets, Key: string(PullSecrets)} }

// HasPath reports whether the field with this key is what a path leads to.
func HasPath(key string) bool {
	shape, _, _ := strings.Cut(key, " ")
	return !slices.Contains([]Shape{Condition, References, Revision, Group, PullSecrets}, Shape(shape))
}

// FromUser reports whether the field may be mistaken, and so is worth comparing with a schema.
func (f Field) FromUser() bool {
	return f.Shape == Selector || f.Shape == Inventory || f.Shape == Strings || f.Shape == Condition
}

// InContent reports whether the field lies outside an object's metadata.
func (f Field) InContent() bool { return f.Shape != Stamp && !f.inMetadata }

// String names the field in a message.
func (f Field) String() string {
	switch f.Shape {
	case Condition:
		return "the results of its expressions"
	case References:
		return "the references to each " + f.Of
	case Revision:
		return "the changes of workloads"
	case Group:
		return "the groups of spec.keep"
	default:
		return f.Path.String()
	}
}

// ReadableAt reports whether the field can be read from objects of an API version.
func (f Field) ReadableAt(apiVersion string) bool {
	return f.APIVersion == "" || f.APIVersion == apiVersion
}
