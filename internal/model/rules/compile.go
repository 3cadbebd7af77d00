package rules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gobwas/glob"
	"github.com/xhit/go-str2duration/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	strictjson "sigs.k8s.io/json"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Common is the compiled form of CommonSpec.
//
// A rule with a Problem causes nothing. It still restrains, as if each broken field matched everything: a typo in a
// suspended or dry-run rule must not set loose what that rule was meant to hold back.
type Common struct {
	Ref *pb.RuleRef
	// Key is KIND/NAME.
	Key              string
	Created, Changed time.Time
	Problem          string
	Mode             Mode
	Suspend          bool
	// Window is nil for always.
	Window *Window
	// Needs lists what must be watched for the rule. With a Problem it reads no fields, but its kinds are still
	// watched, so that nothing is missed until it is mended.
	Needs []Need
	// Targets lists the kinds that the rule's scope selects from.
	Targets []kinds.Kind

	namespaces        globs
	namespaceSelector labels.Selector
	// keys lists the labels and annotations that the spec names.
	keys []string
}

// Need is a kind that a rule names, and the field that it reads there, if any.
type Need struct {
	// Cluster is set if the kind is needed in another cluster than the rule's.
	Cluster string
	Kind    kinds.Kind
	Field   *fieldpath.Field
	// Spelling is set if the kind need not be watched, or even installed: only a name that must be a mistake matters.
	Spelling bool
	// Hashed is set if it is the changes of its contents that matter.
	Hashed bool
}

func (c *Common) base() *Common { return c }

// Restrains reports whether the rule holds back what it covers.
func (c *Common) Restrains() bool { return c.Suspend || c.Mode != Enforce || c.Window != nil }

// Covers reports whether the namespace is in the rule's scope. Nil stands for cluster scope, which only a rule for
// all namespaces covers.
func (c *Common) Covers(namespace *pb.Object) bool {
	if namespace == nil && !c.namespaceSelector.Empty() {
		return false
	}
	return c.namespaces.match(namespace.GetRef().GetName()) && c.namespaceSelector.Matches(labels.Set(namespace.GetLabels()))
}

// Names reports whether the rule lists the namespace literally.
func (c *Common) Names(namespace string) bool {
	return c.Problem == "" && slices.ContainsFunc(c.namespaces, func(g *glob.Pattern) bool { return g.String() == namespace })
}

// CoversAll reports whether every namespace is in the rule's scope.
func (c *Common) CoversAll() bool {
	matchesAll := func(g *glob.Pattern) bool { return strings.Trim(g.String(), "*") == "" }
	return c.namespaceSelector.Empty() && (len(c.namespaces) == 0 || slices.ContainsFunc(c.namespaces, matchesAll))
}

// IsDeleting reports whether the rule's job is to delete.
func (c *Common) IsDeleting() bool { return deletes(c.Ref.GetKind()) }

func deletes(kind string) bool { return kind != RefreshKind && kind != AdoptionKind }

// NamesKey reports whether the spec names a label or an annotation, as in a selector.
func (c *Common) NamesKey(key string) bool { return slices.Contains(c.keys, key) }

// NamesKeysOfSexton reports whether one of those keys is addressed to Sexton.
func (c *Common) NamesKeysOfSexton() bool {
	return slices.ContainsFunc(c.keys, func(key string) bool {
		_, unknown := annotation.Unknown(key)
		return unknown || slices.Contains(annotation.Read, key)
	})
}

// NamedNamespaces returns the rule's namespaces if it names them all literally, or else nil.
func (c *Common) NamedNamespaces() (names []string) {
	for _, pattern := range c.namespaces {
		if strings.ContainsAny(pattern.String(), wildcards) {
			return nil
		}
		names = append(names, pattern.String())
	}
	return names
}

// Trim removes what an editor or a shell puts around an id: space, a line ending, a byte order mark.
func Trim(id string) string { return strings.TrimSpace(strings.TrimPrefix(id, "\ufeff")) }

// ParseDuration reads a Go duration, which may also use d and w.
func ParseDuration(text string) (time.Duration, error) {
	return str2duration.ParseDuration(text)
}

// compiler collects every problem of a spec, so that a user can fix them in one go.
type compiler struct {
	problems []string
	needs    []Need
	keys     []string
	// unread is set if part of the spec is beyond this program. That part may be a restraint, so the rule holds all.
	unread bool
}

// decode reads a rule's spec. The API server has filled in the defaults.
func (c *compiler) decode(fact *pb.Object, spec any) {
	if problem := fact.GetRule().GetProblem(); problem != "" {
		c.problems = append(c.problems, problem)
	}
	if fact.GetRule().GetSpecJson() == "" {
		c.fail("spec", errors.New("is larger than 256 KiB"))
		c.unread = true
		return
	}
	unknown, err := strictjson.UnmarshalStrict([]byte(fact.GetRule().GetSpecJson()), spec)
	c.understands(errors.Join(append(unknown, err)...))
}

// understands takes the error, if any, that shows the CRD to be newer than this program.
func (c *compiler) understands(err error) {
	if err != nil {
		c.fail("spec", fmt.Errorf("%w; upgrade Sexton", err))
		c.unread = true
	}
}

func (c *compiler) finish(rule *Common) {
	rule.Suspend = rule.Suspend || c.unread
	rule.Problem, rule.keys = strings.Join(c.problems, "; "), c.keys
	rule.Needs = slices.DeleteFunc(c.needs, func(need Need) bool {
		return rule.Problem != "" && (need.Field != nil || need.Spelling || need.Hashed || need.Kind.Name == "" || need.Kind.Group() == kinds.SextonGroup)
	})
}

// watch notes that the rule needs the objects of a kind.
func (c *compiler) watch(field string, ref KindRef) kinds.Kind {
	if ref.compile().Group() == kinds.SextonGroup {
		c.fail(field, errors.New("a rule cannot act on rules"))
	}
	c.needs = append(c.needs, Need{Kind: ref.compile()})
	return ref.compile()
}

// read notes that the rule needs a field of a kind's objects.
func (c *compiler) read(field string, kind kinds.Kind, shape fieldpath.Shape, text Path) fieldpath.Field {
	path, err := fieldpath.Parse(string(text))
	if err != nil {
		c.fail(field, err)
	}
	if kind.Key() == "Secret" && !path.StartsWith("metadata") {
		c.fail(field, errors.New("Sexton does not read the contents of Secrets")) //nolint:staticcheck // a name
	}
	return c.need(kind, fieldpath.NewField(shape, kind.APIVersion, path, fieldpath.Only{}))
}

func (c *compiler) need(kind kinds.Kind, field fieldpath.Field) fieldpath.Field {
	c.needs = append(c.needs, Need{Kind: kind, Field: &field})
	return field
}

func (c *compiler) fail(field string, err error) {
	c.problems = append(c.problems, field+": "+err.Error())
}

func (c *compiler) common(fact *pb.Object, spec CommonSpec) Common {
	if !slices.Contains([]Mode{"", Enforce, DryRun, Approve}, spec.Mode) {
		c.understands(fmt.Errorf("unknown mode %q", spec.Mode))
	}
	ref := &pb.RuleRef{
		Kind: fact.GetRef().GetKind(), Name: fact.GetRef().GetName(), Uid: fact.GetRef().GetUid(), Generation: fact.GetGeneration(),
	}
	return Common{
		Ref:               ref,
		Key:               ledger.RuleKey(ref),
		Created:           fact.GetCreated().AsTime(),
		Changed:           fact.GetOptInChanged().AsTime(),
		Mode:              cmp.Or(spec.Mode, Enforce),
		Suspend:           spec.Suspend,
		Window:            c.window(spec.Window),
		namespaces:        c.globs("spec.namespaces", spec.Namespaces, checkNamespaceGlob),
		namespaceSelector: c.selector("spec.namespaceSelector", spec.NamespaceSelector),
	}
}

func (c *compiler) duration(field string, text Duration, unset time.Duration) time.Duration {
	if text == "" {
		return unset
	}
	duration, err := ParseDuration(string(text))
	if err != nil {
		c.fail(field, err)
		return unset
	}
	return duration
}

func (c *compiler) selector(field string, spec Selector) labels.Selector {
	converted := metav1.LabelSelector{MatchLabels: spec.MatchLabels}
	c.keys = slices.AppendSeq(c.keys, maps.Keys(spec.MatchLabels))
	for _, requirement := range spec.MatchExpressions {
		c.keys = append(c.keys, requirement.Key)
		converted.MatchExpressions = append(converted.MatchExpressions, metav1.LabelSelectorRequirement{
			Key: requirement.Key, Operator: metav1.LabelSelectorOperator(requirement.Operator), Values: requirement.Values,
		})
	}
	selector, err := metav1.LabelSelectorAsSelector(&converted)
	if err != nil {
		c.fail(field, err)
		return labels.Everything()
	}
	return selector
}
