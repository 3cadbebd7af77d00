package fieldpath

import "strings"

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

// Field is one thing that a rule reads from the objects of a kind.
type Field struct {
	Shape Shape
	// APIVersion is the version that the path was written for. A stamp is the same in all, and has none.
	APIVersion string
	Path       Path
	// Only limits the objects that the field is read from, so that a key of one ConfigMap is not published from all.
	Only Only
	// Key names the field in facts.
	Key string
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

// FromUser reports whether the path may be mistaken, and so is worth comparing with a schema.
func (f Field) FromUser() bool { return f.Shape != Text && f.Shape != Stamp }

// InContent reports whether the field lies outside an object's metadata.
func (f Field) InContent() bool { return f.Shape != Stamp }

// ReadableAt reports whether the field can be read from objects of an API version.
func (f Field) ReadableAt(apiVersion string) bool {
	return f.APIVersion == "" || f.APIVersion == apiVersion
}
