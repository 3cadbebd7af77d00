// Package rulefile reads a file of rules as `kubectl apply` and the API server would, without a cluster.
//
// It prunes, defaults and validates each rule with the API server's own code, against the CRDs that are built into
// Sexton. So a rule that it returns is one that a cluster with those CRDs would store, with the same spec.
package rulefile

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
)

// The limits of a file.
const (
	MaxSize  = 256 << 10
	maxRules = 20
)

// document is one object of a file.
type document struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec map[string]any `json:"spec"`
	// Items is set in a List, which is how kubectl prints several objects.
	Items []document `json:"items"`
}

// Read returns the rules in a file, and ignores its other objects.
func Read(ctx context.Context, text []byte) ([]simulate.Draft, error) {
	if len(text) > MaxSize {
		return nil, fmt.Errorf("it has more than %d KiB", MaxSize>>10)
	}
	documents, err := decode(text)
	if err != nil {
		return nil, err
	}
	documents = slices.DeleteFunc(documents, func(d document) bool { return !d.isMeantAsRule() })
	if len(documents) == 0 || len(documents) > maxRules {
		return nil, fmt.Errorf("it must have 1 to %d rules of %s, and has %d", maxRules, rules.APIVersion, len(documents))
	}
	var drafts []simulate.Draft
	for _, d := range documents {
		draft, err := d.draft(ctx, drafts)
		if err != nil {
			return nil, fmt.Errorf("%s/%s: %w", d.Kind, d.Metadata.Name, err)
		}
		drafts = append(drafts, draft)
	}
	return drafts, nil
}

// decode returns the objects in a file, with those of each List among them.
func decode(text []byte) ([]document, error) {
	utf8, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	documents, err := decodeAll(utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(utf8))).Read)
	if err != nil || !utilyaml.IsJSONBuffer(utf8) {
		return documents, err
	}
	// Read as YAML, a stream of JSON objects ends after the first, so kubectl's decoder reads the file again. That decoder
	// would not do alone, since it lets a duplicate key in YAML pass.
	stream := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(utf8), len(utf8))
	return decodeAll(func() ([]byte, error) {
		var object json.RawMessage
		err := stream.Decode(&object)
		return object, err
	})
}

// decodeAll decodes each text that read returns, until that gives io.EOF.
func decodeAll(read func() ([]byte, error)) ([]document, error) {
	var documents []document
	for number := 1; ; number++ {
		next, err := decodeNext(read)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
		documents = append(documents, next.Items...)
		documents = append(documents, next)
	}
}

func decodeNext(read func() ([]byte, error)) (next document, err error) {
	text, err := read()
	if err != nil {
		return next, err
	}
	converted, err := yaml.YAMLToJSONStrict(text)
	if err != nil {
		return next, err
	}
	// This decoder keeps whole numbers whole, as the API server does.
	return next, utiljson.Unmarshal(converted, &next)
}

// isMeantAsRule also reports an object in which only the kind or only the version is mistyped, so that it is refused
// rather than ignored.
func (d document) isMeantAsRule() bool {
	return strings.HasPrefix(d.APIVersion, kinds.SextonGroup) || slices.Contains(jobs.RuleKinds.Names(), d.Kind)
}

func (d document) draft(ctx context.Context, earlier []simulate.Draft) (simulate.Draft, error) {
	definition, err := jobs.All.ForRule(d.Kind)
	draft := simulate.Draft{Job: definition, Name: d.Metadata.Name, Spec: d.Spec}
	switch {
	case err != nil || d.APIVersion != rules.APIVersion:
		return draft, fmt.Errorf("the rules are %s, of %s", strings.Join(jobs.RuleKinds.Names(), ", "), rules.APIVersion)
	case len(validation.IsDNS1123Subdomain(draft.Name)) > 0:
		return draft, errors.New("metadata.name must be lower-case letters, digits, dashes and dots")
	case slices.ContainsFunc(earlier, func(other simulate.Draft) bool { return other.Key() == draft.Key() }):
		return draft, errors.New("it is there twice")
	case draft.Spec == nil:
		return draft, errors.New("it has no spec")
	}
	// This has to come first, since the defaults hide which fields had no value.
	draft.Problem = definition.RuleKind.BlankProblem(draft.Spec)
	return draft, admit(ctx, d)
}
