package facts

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync"
	"unicode"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/usage"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// sampleSize is how many entries of an inventory a fact names.
	sampleSize = 5
	// maxText bounds an id or a UID.
	maxText = 256
	// maxItems bounds a list of clusters.
	maxItems = 1000
)

// readFields adds the lens's fields to the fact of an object.
func (l Lens) readFields(fact *pb.Object, object runtime.Object) error {
	metadata, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	content := sync.OnceValues(func() (map[string]any, error) { return runtime.DefaultUnstructuredConverter.ToUnstructured(object) })
	for _, field := range l.Fields {
		if !picks(field.Only, metadata) {
			continue
		}
		switch field.Shape {
		case fieldpath.Stamp:
			setField(fact, field, stampField(field.Path, metadata))
		case fieldpath.Condition:
			setField(fact, field, conditionField(field, l.Kind, object))
		case fieldpath.References:
			setField(fact, field, referencesField(field.Of, l.Kind, object, metadata))
		case fieldpath.Revision:
			setField(fact, field, revisionField(fact, metadata))
		case fieldpath.Group:
			setField(fact, field, &pb.Field{References: []string{usage.GroupKey(fact, field.Of)}})
		case fieldpath.PullSecrets:
			setField(fact, field, pullSecretsField(object))
		default:
			decoded, err := content()
			if err != nil {
				return err
			}
			setField(fact, field, contentField(field, decoded, fact.GetDeleting()))
		}
	}
	return nil
}

func setField(fact *pb.Object, field fieldpath.Field, read *pb.Field) {
	if read == nil {
		return
	}
	if fact.Fields == nil {
		fact.Fields = map[string]*pb.Field{}
	}
	fact.Fields[field.Key] = read
}

// stampField returns the annotation that a path ends in, or else the label with that key, or else nil.
func stampField(path fieldpath.Path, object metav1.Object) *pb.Field {
	if value, annotated := object.GetAnnotations()[path.Last()]; annotated {
		return textField(value, path)
	}
	if value, labelled := object.GetLabels()[path.Last()]; labelled {
		return textField(value, path)
	}
	return nil
}

// picks reports whether a field is to be read from an object.
func picks(only fieldpath.Only, object metav1.Object) bool {
	if _, labelled := object.GetLabels()[only.Label]; only.Label != "" && !labelled {
		return false
	}
	return only.Name == "" || only.Name == object.GetName() && only.Namespace == object.GetNamespace()
}

// contentField reads a field that lies outside an object's metadata.
func contentField(field fieldpath.Field, content map[string]any, deleting bool) *pb.Field {
	read := &pb.Field{}
	var problem error
	switch field.Shape {
	case fieldpath.Selector:
		read.Selector, problem = selector(content, field.Path)
	case fieldpath.Inventory:
		var entries []*pb.Ref
		entries, problem = Inventory(content, field.Path)
		if deleting { // Until then the entries are left out, so that a change of them publishes no new fact.
			read = summaryOf(entries)
		}
	case fieldpath.Strings:
		read.Items, problem = names(content, field.Path)
		read.Missing = !field.Path.Reaches(content)
	case fieldpath.Text:
		var found []any
		if found, problem = field.Path.Find(content); len(found) == 1 {
			return textField(found[0], field.Path)
		}
		read.Missing = true
	default:
		problem = fmt.Errorf("%q is no shape of a field", field.Shape)
	}
	if problem != nil {
		read.Problem = fmt.Sprintf("%.300v", problem)
	}
	return read
}

// summaryOf counts the entries of an inventory, names the last few, and has a hash of each.
func summaryOf(entries []*pb.Ref) *pb.Field {
	summary := &pb.Field{Entries: int32(len(entries)), Sample: slices.Clone(entries[max(0, len(entries)-sampleSize):])}
	for _, entry := range entries {
		summary.Hashes = append(summary.Hashes, hashOf(entry))
	}
	return summary
}

// hashOf stands for an entry of an inventory in an approval, which could not hold the names of a long one.
func hashOf(entry *pb.Ref) uint32 {
	parts := []string{entry.GetApiVersion(), entry.GetKind(), entry.GetNamespace(), entry.GetName(), entry.GetUid()}
	return crc32.ChecksumIEEE([]byte(strings.Join(parts, "\x00")))
}

func textField(value any, path fieldpath.Path) *pb.Field {
	text, isText := value.(string)
	text = rules.Trim(text)
	if !isText || len(text) > maxText || strings.ContainsFunc(text, unicode.IsControl) {
		return &pb.Field{Problem: fmt.Sprintf("%s is not one line of at most %d bytes", path, maxText)}
	}
	return &pb.Field{Text: text}
}

// names returns the strings at a path. One that is not a name makes the whole list unknown.
func names(content map[string]any, path fieldpath.Path) ([]string, error) {
	found, err := path.Find(content)
	if err != nil {
		return nil, err
	}
	if len(found) == 1 && !path.FansOut() && fieldpath.TypeOf(found[0]) == fieldpath.TypeOf("") {
		return nil, fmt.Errorf("%s is a string, not a list", path)
	}
	found = fieldpath.Flatten(found)
	if len(found) > maxItems {
		return nil, fmt.Errorf("%s has %d items, and the limit is %d", path, len(found), maxItems)
	}
	var all []string
	for i, value := range found {
		name := textField(value, path).GetText()
		if name == "" || strings.ContainsAny(name, ", ") {
			return nil, fmt.Errorf("item %d of %s is no name", i+1, path)
		}
		all = append(all, name)
	}
	return all, nil
}

// selector returns the selector at a path as kubectl takes it, or "" if it is missing or selects everything.
func selector(object map[string]any, path fieldpath.Path) (string, error) {
	found, err := path.Find(object)
	if err != nil || len(found) == 0 {
		return "", err
	}
	if len(found) > 1 {
		return "", fmt.Errorf("%s leads to %d values, not one", path, len(found))
	}
	var parsed labels.Selector
	switch value := found[0].(type) {
	case string:
		parsed, err = labels.Parse(value)
	case map[string]any:
		parsed, err = selectorObject(value)
	default:
		err = errors.New("it is " + fieldpath.TypeOf(value))
	}
	if err != nil {
		return "", fmt.Errorf("%s is no selector: %w", path, err)
	}
	return parsed.String(), nil
}

// selectorObject reads a LabelSelector, or a plain map of labels as a Service has.
func selectorObject(members map[string]any) (labels.Selector, error) {
	_, hasLabels := members["matchLabels"]
	if _, hasExpressions := members["matchExpressions"]; !hasLabels && !hasExpressions {
		members = map[string]any{"matchLabels": members}
	}
	// The decoding is strict, since a misspelt part would otherwise be dropped, and the rest would select too much.
	var spec metav1.LabelSelector
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(members, &spec, true); err != nil {
		if runtime.IsStrictDecodingError(err) {
			return nil, err
		}
		return nil, errors.New("it is neither a map of strings, nor matchLabels and matchExpressions")
	}
	for key, value := range asMap(members["matchLabels"]) {
		if value == nil { // The decoder has taken it for an empty value.
			return nil, fmt.Errorf("the value of %q is null", key)
		}
	}
	return metav1.LabelSelectorAsSelector(&spec)
}

func asMap(value any) map[string]any {
	members, _ := value.(map[string]any)
	return members
}
