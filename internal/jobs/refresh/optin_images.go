package refresh

import (
	"cmp"
	"path"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ofImage is the kind of a use of one image tag.
var ofImage = &useKind{
	trigger:     pushTrigger{},
	annotation:  annotation.Refresh,
	values:      "auto, rollout, pin, evict, delete or never",
	canPin:      true,
	limitsUnder: limitsOf,
	podChoice: func(annotations map[string]string) (key, value string) {
		return annotation.Refresh, refreshValue(annotations)
	},
}

// imageUses returns a use for each tag that the template or a pod follows.
func (o optIn) imageUses(scope []*Rule) []*use {
	tags := usesByTag{aliases: aliasesOf(scope), byName: map[string]*use{}}
	for _, container := range o.spec().GetContainers() {
		if followsTag(container) && o.keel().Follows(container) {
			u := tags.useOf(container.GetTag())
			u.template = append(u.template, container)
		}
	}
	for _, pod := range o.Pods {
		for _, container := range pod.GetPod().GetContainers() {
			if tagged := o.withFollowedTag(container); tagged != nil && o.keel().Follows(tagged) {
				tags.useOf(tagged.GetTag()).addContainer(pod, tagged)
			}
		}
	}
	for _, u := range tags.uses {
		u.terms = o.imageTerms(scope, u.names)
		u.atAdmission = o.admission.isReliedOn()
		if cameWithPods := len(u.template) == 0; cameWithPods {
			u.since = later(u.since, u.pods[0].GetOptInChanged().AsTime())
		}
	}
	return tags.uses
}

// usesByTag gives all names of one tag the same use.
type usesByTag struct {
	aliases []Alias
	byName  map[string]*use
	uses    []*use
}

func (t *usesByTag) useOf(tag string) *use {
	if u := t.byName[tag]; u != nil {
		return u
	}
	names := Spellings(t.aliases, tag)
	for _, name := range names {
		if u := t.byName[name]; u != nil {
			t.byName[tag] = u
			return u
		}
	}
	u := &use{useKind: ofImage, names: names}
	t.byName[tag] = u
	t.uses = append(t.uses, u)
	return u
}

// addContainer expects all containers of one pod in a row.
func (u *use) addContainer(pod *pb.Object, container *pb.Container) {
	if len(u.pods) == 0 || u.pods[len(u.pods)-1].Object != pod {
		u.pods = append(u.pods, podUse{Object: pod})
	}
	last := &u.pods[len(u.pods)-1]
	last.containers = append(last.containers, container)
}

func aliasesOf(scope []*Rule) (aliases []Alias) {
	for _, rule := range scope {
		if rule.Problem == "" {
			aliases = append(aliases, rule.Aliases...)
		}
	}
	return aliases
}

// aliasesChanged returns when a rule that gives the workload aliases was last edited.
func (o optIn) aliasesChanged() (last time.Time) {
	for _, rule := range o.rulesInScope() {
		if len(rule.Aliases) > 0 {
			last = later(last, rule.Changed)
		}
	}
	return last
}

// followsTag reports whether a container names a tag, and no digest but one that Sexton has pinned.
func followsTag(container *pb.Container) bool {
	return container.GetTag() != "" && (container.GetDigest() == "" || container.GetPinnedBySexton())
}

// withFollowedTag returns a pod's container with the tag that it follows, or nil if it follows none.
//
// Admission may have injected it, or moved it to a mirror under the same last name and tag. It may also have added a
// digest, or put one in the tag's place. Only the template tells such a digest from the user's own pin.
func (o optIn) withFollowedTag(container *pb.Container) *pb.Container {
	wanted := o.inTemplate(container)
	switch {
	case wanted == nil && followsTag(container):
		return container
	case !followsTag(wanted):
		return nil
	case container.GetTag() == "" && container.GetDigest() != "":
		_, version, _ := strings.Cut(path.Base(wanted.GetTag()), ":")
		container = proto.CloneOf(container)
		container.Tag = imagename.Untagged(container.GetImage()) + version
	}
	if isOfOtherRevision := path.Base(wanted.GetTag()) != path.Base(container.GetTag()); isOfOtherRevision {
		return nil
	}
	return container
}

func (o optIn) imageTerms(scope []*Rule, names []string) terms {
	t := newTerms(rulesFor(scope, OnImage, names), o.tagChoice(names[0]))
	t.poll, t.pollTypo = o.pollInterval(t.rules)
	return t
}

// imageChoice asks the template, the workload, Keel's annotations and the namespace, in that order.
func (o optIn) imageChoice() choice {
	changed := o.podTemplate().changed
	if value := o.ownRefreshValue(); value != "" {
		return choice{value, changed}
	}
	if value := o.keelValue(); value != "" {
		return choice{value, later(changed, o.watched)}
	}
	return o.namespaceChoice()
}

func (o optIn) namespaceChoice() choice {
	return choice{refreshValue(o.Namespace.GetAnnotations()), later(o.podTemplate().changed, o.Namespace.GetOptInChanged().AsTime())}
}

// ownRefreshValue returns the value of sexton.dev/refresh on the template, or else on the workload.
func (o optIn) ownRefreshValue() string {
	return cmp.Or(refreshValue(o.podTemplate().annotations), refreshValue(o.Object.GetAnnotations()))
}

func refreshValue(annotations map[string]string) string {
	return strings.TrimSpace(annotations[annotation.Refresh])
}

// pollInterval goes by the nearest annotation, or else by whichever of Keel and the rules polls most often.
func (o optIn) pollInterval(under []*Rule) (interval time.Duration, typo string) {
	nearestFirst := []map[string]string{o.podTemplate().annotations, o.Object.GetAnnotations(), o.Namespace.GetAnnotations()}
	for _, annotations := range nearestFirst {
		if value := strings.TrimSpace(annotations[annotation.Poll]); value != "" {
			return parsePoll(value)
		}
	}
	interval = o.keel().Poll
	for _, rule := range under {
		polls := rule.Poll > 0 && rule.Problem == ""
		if polls && (interval == 0 || rule.Poll < interval) {
			interval = rule.Poll
		}
	}
	return interval, ""
}

func parsePoll(value string) (interval time.Duration, typo string) {
	if isNever(value) {
		return 0, ""
	}
	interval, err := rules.ParseDuration(value)
	if err != nil || interval < ShortestPoll {
		return 0, value
	}
	return interval, ""
}
