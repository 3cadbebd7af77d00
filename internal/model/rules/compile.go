package rules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	strictjson "sigs.k8s.io/json"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Trim removes what an editor or a shell puts around an id: space, a line ending, a byte order mark.
func Trim(id string) string { return strings.TrimSpace(strings.TrimPrefix(id, "\ufeff")) }

// ParseDuration reads a Go duration, which may also use d and w.
func ParseDuration(text string) (time.Duration, error) {
	return str2duration.ParseDuration(text)
}

// Compiler helps a job to compile one rule. It collects every problem of the spec, so that a user can fix them in one go,
// and everything that the watcher has to follow for the rule. A method that takes a field names it in a problem.
type Compiler struct {
	fact     *pb.Object
	problems []string
	needs    []Need
	keys     []string
	unread   bool
}

// Cluster returns the name of the rule's cluster.
func (c *Compiler) Cluster() string { return c.fact.GetCluster() }

// Decode reads the rule's spec into a job's type for it. The API server has filled in the defaults.
func (c *Compiler) Decode(spec any) {
	rule := c.fact.GetRule()
	if rule.GetProblem() != "" {
		c.problems = append(c.problems, rule.GetProblem())
	}
	if rule.GetSpecJson() == "" {
		c.Fail("spec", errors.New("is larger than 256 KiB"))
		c.unread = true
		return
	}
	unknownFields, err := strictjson.UnmarshalStrict([]byte(rule.GetSpecJson()), spec)
	if err := errors.Join(append(unknownFields, err)...); err != nil {
		c.FailAsTooNew(err)
	}
}

// Fail notes a mistake in a field.
func (c *Compiler) Fail(field string, err error) {
	c.problems = append(c.problems, field+": "+err.Error())
}

// FailAsTooNew notes a part of the spec that only a later release knows.
func (c *Compiler) FailAsTooNew(err error) {
	c.Fail("spec", fmt.Errorf("%w; upgrade Sexton", err))
	c.unread = true
}

// HasUnreadParts reports whether some of the spec could not be read. That part may be a restraint, so the rule is
// suspended, and has to cover all that it might.
func (c *Compiler) HasUnreadParts() bool { return c.unread }

// Need notes something that the watcher has to follow for the rule.
func (c *Compiler) Need(need Need) { c.needs = append(c.needs, need) }

// NeedIn moves all the needs that have been noted so far to another cluster.
func (c *Compiler) NeedIn(cluster string) {
	for i := range c.needs {
		c.needs[i].Cluster = cluster
	}
}

// Watch notes that the rule needs the objects of a kind, and returns the kind.
func (c *Compiler) Watch(field string, ref KindRef) kinds.Kind {
	kind := ref.Compile()
	if kind.Group() == kinds.SextonGroup {
		c.Fail(field, errors.New("a rule cannot act on rules"))
	}
	c.Need(Need{Kind: kind})
	return kind
}

// WatchAll is Watch for a list of kinds.
func (c *Compiler) WatchAll(field string, refs []KindRef) []kinds.Kind {
	var watched []kinds.Kind
	for _, ref := range refs {
		watched = append(watched, c.Watch(field, ref))
	}
	return watched
}

// Targets is WatchAll for the kinds that a rule acts on. The CRD refuses an empty list too, but a CRD can be edited.
func (c *Compiler) Targets(field string, refs []KindRef) []kinds.Kind {
	if len(refs) == 0 {
		c.Fail(field, errors.New("must not be empty"))
	}
	return c.WatchAll(field, refs)
}

// NeedField notes that the facts of a kind have to carry a field, and returns the field. For an annotation, make it with
// fieldpath.Text and the path metadata.annotations.KEY.
func (c *Compiler) NeedField(kind kinds.Kind, field fieldpath.Field) fieldpath.Field {
	c.Need(Need{Kind: kind, Field: &field})
	return field
}

// NeedPath is NeedField for a path that the user wrote.
func (c *Compiler) NeedPath(field string, kind kinds.Kind, shape fieldpath.Shape, text Path) fieldpath.Field {
	path, err := fieldpath.Parse(string(text))
	if err != nil {
		c.Fail(field, err)
	}
	if kind.Key() == kinds.Secret && !path.StartsWith("metadata") {
		c.Fail(field, errors.New("Sexton does not read the contents of Secrets")) //nolint:staticcheck // It begins with a name.
	}
	return c.NeedField(kind, fieldpath.NewField(shape, kind.APIVersion, path, fieldpath.Only{}))
}

// NoteKey notes that the rule names a key, which is then not taken for a misspelt one of Sexton's own.
func (c *Compiler) NoteKey(key string) { c.keys = append(c.keys, key) }

// CheckKey is NoteKey for the key of a label or an annotation, which has to be valid.
func (c *Compiler) CheckKey(field, key string) {
	c.NoteKey(key)
	if problems := content.IsLabelKey(key); len(problems) > 0 {
		c.Fail(field, errors.New(problems[0]))
	}
}

// Common compiles the fields of a rule that has no brake.
func (c *Compiler) Common(spec CommonSpec) Common {
	return c.common(spec.Mode, spec.Namespaces, spec.Restraints)
}

func (c *Compiler) common(mode Mode, namespaces []Glob, restraints Restraints) Common {
	if !slices.Contains([]Mode{"", Enforce, DryRun, Approve}, mode) {
		c.FailAsTooNew(fmt.Errorf("unknown mode %q", mode))
	}
	object := c.fact.GetRef()
	ref := &pb.RuleRef{Kind: object.GetKind(), Name: object.GetName(), Uid: object.GetUid(), Generation: c.fact.GetGeneration()}
	return Common{
		Ref:               ref,
		Key:               ledger.RuleKey(ref),
		Created:           c.fact.GetCreated().AsTime(),
		Changed:           c.fact.GetOptInChanged().AsTime(),
		Mode:              cmp.Or(mode, Enforce),
		Suspend:           restraints.Suspend,
		Window:            c.window(restraints.Window),
		namespaces:        c.namespaceGlobs(namespaces),
		namespaceSelector: c.Selector("spec.namespaceSelector", restraints.NamespaceSelector),
	}
}

// Duration compiles a length of time. It returns unset for one that is left out or mistaken.
func (c *Compiler) Duration(field string, text Duration, unset time.Duration) time.Duration {
	if text == "" {
		return unset
	}
	duration, err := ParseDuration(string(text))
	if err != nil {
		c.Fail(field, err)
		return unset
	}
	return duration
}

// Selector compiles a label selector. A mistaken one selects everything, so that the rule still restrains.
func (c *Compiler) Selector(field string, spec Selector) labels.Selector {
	converted := metav1.LabelSelector{MatchLabels: spec.MatchLabels}
	c.keys = slices.AppendSeq(c.keys, maps.Keys(spec.MatchLabels))
	for _, requirement := range spec.MatchExpressions {
		c.NoteKey(requirement.Key)
		converted.MatchExpressions = append(converted.MatchExpressions, metav1.LabelSelectorRequirement{
			Key: requirement.Key, Operator: metav1.LabelSelectorOperator(requirement.Operator), Values: requirement.Values,
		})
	}
	selector, err := metav1.LabelSelectorAsSelector(&converted)
	if err != nil {
		c.Fail(field, err)
		return labels.Everything()
	}
	return selector
}

func (c *Compiler) finish(compiled Rule, traits Traits) {
	rule := compiled.Base()
	rule.compiled = compiled
	rule.Traits = traits
	rule.Suspend = rule.Suspend || c.unread
	rule.Problem = strings.Join(c.problems, "; ")
	rule.keys = c.keys
	rule.Needs = c.needs
	if rule.Problem != "" {
		rule.Needs = slices.DeleteFunc(rule.Needs, func(need Need) bool { return !need.isPlainWatch() })
	}
}

// isPlainWatch reports whether the need is only for the objects of a kind that can be watched. A rule with a problem
// keeps just these needs.
func (n Need) isPlainWatch() bool {
	isWatchable := n.Kind.Name != "" && n.Kind.Group() != kinds.SextonGroup
	return isWatchable && n.Field == nil && !n.Spelling && !n.Hashed
}
