package fieldpath

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/sexton-dev/sexton/internal/model/expression"
	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// SeenOfSecret lists the members of a Secret that expressions see.
var SeenOfSecret = []string{"apiVersion", "kind", "metadata", "type"}

// NewCondition returns the field that says whether when is true of an object, and if so what since gives. One of the two
// may be nil. Its key has only a hash of their texts, since every fact that has the field repeats the key.
func NewCondition(apiVersion string, when, since *expression.Expression) Field {
	hash := sha256.Sum256([]byte(when.Text() + "\x00" + since.Text()))
	key := fmt.Sprint(Condition, " ", apiVersion, " ", hex.EncodeToString(hash[:8]))
	return Field{Shape: Condition, APIVersion: apiVersion, When: when, Since: since, Key: key}
}

// IsCondition reports whether the field with this key is a Condition.
func IsCondition(key string) bool { return strings.HasPrefix(key, string(Condition)+" ") }

// checkCondition is Check for a field whose shape is Condition.
func (s Schema) checkCondition(field Field) error {
	return cmp.Or(field.When.Check(s.Root, s.resolve), field.Since.Check(s.Root, s.resolve))
}

// CheckForSecrets fails if a condition reads more of a Secret than expressions see. It needs no cluster's schema, and so
// never lets `!has(object.data)` pass for true of every Secret.
func CheckForSecrets(condition Field) error {
	seen := &spec.Schema{SchemaProps: spec.SchemaProps{Type: []string{"object"}, Properties: map[string]spec.Schema{}}}
	for _, name := range SeenOfSecret {
		seen.Properties[name] = spec.Schema{}
	}
	for _, written := range []*expression.Expression{condition.When, condition.Since} {
		err := cmp.Or(
			written.Check(seen, Schema{}.resolve),
			written.CheckNamesItsFields(),
			written.CheckAvoidsKey(corev1.LastAppliedConfigAnnotation), // It repeats the data, so expressions do not see it.
		)
		if err != nil {
			return errors.New(err.Error() + "; of a " + kinds.Secret + ", an expression sees only the metadata and the type")
		}
	}
	return nil
}
