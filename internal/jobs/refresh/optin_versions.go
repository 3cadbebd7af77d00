package refresh

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/versions"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ofVersions is the kind of a use of the tags that may come after a container's own.
var ofVersions = &useKind{
	trigger:     versionTrigger{},
	annotation:  ofImage.annotation,
	values:      ofImage.values,
	canPin:      true,
	limitsUnder: limitsOf,
	podChoice:   ofImage.podChoice,
}

// follow says to which tags the containers of a use move.
type follow struct {
	// policy is nil if there is no usable one, and then unusable says why.
	policy   versions.Policy
	unusable *ledger.Verdict
	// rules holds those that the policy is from. It is empty if that is an annotation.
	rules []*Rule
}

// followChoice is what the nearest annotation says of versions.
type followChoice struct {
	choice
	// isOwn is set if that annotation is the workload's or its template's, and byKeel if it is Keel's.
	isOwn, byKeel bool
}

// followChoice asks the template, the workload, Keel's annotations and the namespace, in that order.
func (o optIn) followChoice() followChoice {
	changed := o.podTemplate().changed
	switch own, keel := o.ownFollowValue(), o.keel(); {
	case own != "":
		return followChoice{choice: choice{own, changed}, isOwn: true}
	case keel.Follow != "":
		return followChoice{choice: choice{keel.Follow, later(changed, o.watched)}, isOwn: true, byKeel: true}
	case keel.Refresh: // Keel is asked to keep the tag.
		return followChoice{choice: choice{value: never}}
	default:
		since := later(changed, o.Namespace.GetOptInChanged().AsTime())
		return followChoice{choice: choice{followValue(o.Namespace.GetAnnotations()), since}}
	}
}

func (o optIn) ownFollowValue() string {
	return cmp.Or(followValue(o.podTemplate().annotations), followValue(o.Object.GetAnnotations()))
}

// followValue takes a plain no for never.
func followValue(annotations map[string]string) string {
	value := strings.TrimSpace(annotations[annotation.Follow])
	if value != "" && !annotation.Restrains(value) {
		return never
	}
	return value
}

// versionUses returns a use of versions for each of the template's tags that may change. An annotation that asks for one also
// opts the tag itself in, so that a second push of it is not missed.
func (o optIn) versionUses(scope []*Rule, images []*use) (uses []*use) {
	chosen := o.followChoice()
	asksForNone := chosen.value == "" && !slices.ContainsFunc(scope, func(rule *Rule) bool { return rule.Follow != nil })
	if asksForNone || chosen.isNever() || !o.hasWritableTemplate() {
		return nil
	}
	refresh := o.refreshChoiceBeside(chosen)
	if refresh.isNever() {
		return nil
	}
	scope = filter(scope, (*Rule).isForVersions)
	for _, image := range images {
		u := o.versionUse(image, rulesMatching(scope, image.names), chosen, refresh)
		if u == nil {
			continue
		}
		uses = append(uses, u)
		if !image.optedIn && chosen.value != "" && !chosen.byKeel && u.follow.policy != nil {
			image.optedIn, image.strategy, image.since = true, u.strategy, u.since
		}
	}
	return uses
}

func (r *Rule) isForVersions() bool { return r.Follow != nil || slices.Contains(r.Triggers, OnImage) }

// refreshChoiceBeside is imageChoice, except that a workload's own wish to follow versions is nearer than its namespace's never.
func (o optIn) refreshChoiceBeside(chosen followChoice) choice {
	refresh := o.imageChoice()
	if isOfNamespace := o.ownRefreshValue() == "" && o.keelValue() == ""; refresh.isNever() && isOfNamespace && chosen.isOwn {
		return choice{}
	}
	return refresh
}

// versionUse returns the use of versions that goes with a use of an image, or nil if its containers do not move.
func (o optIn) versionUse(image *use, under []*Rule, chosen followChoice, refresh choice) *use {
	if len(image.template) == 0 {
		return nil
	}
	u := image.forVersions()
	u.terms = newTerms(under, refresh)
	if chosen.value != "" {
		u.follow, u.since, u.byRule = o.followByAnnotation(chosen, u.tag()), chosen.since, false
	} else {
		u.follow = o.followByRules(under, u.tag())
		for _, rule := range u.follow.rules {
			u.since = later(u.since, rule.Changed)
		}
	}
	if u.follow.policy == nil && u.follow.unusable == nil {
		return nil
	}
	u.optedIn, u.strategy = true, cmp.Or(u.strategy, Auto)
	if chosen.byKeel {
		u.strategy = o.keelStrategy()
	}
	u.poll, _ = o.pollInterval(under) // The use of the image reports a typo.
	return u
}

// forVersions returns a use of versions, without terms, for the containers of a use of an image.
func (u *use) forVersions() *use {
	return &use{useKind: ofVersions, names: u.names, template: u.template, pods: u.pods, atAdmission: u.atAdmission}
}

func (o optIn) followByAnnotation(chosen followChoice, present string) follow {
	parse, key := versions.Parse, annotation.Follow
	if chosen.byKeel {
		parse, key = versions.ParseAny, "Keel's policy"
	}
	policy, err := parse(chosen.value)
	switch {
	case err != nil:
		return follow{unusable: ledger.Say(ledger.Skipped, ledger.InvalidAnnotation,
			"%s %.60q %.200v, so no container moves", key, strings.TrimPrefix(chosen.value, "keel:"), err)}
	case !chosen.byKeel && !policy.Fits(present) && o.hasSeveralTags(func(string) bool { return true }):
		return follow{}
	default:
		return follow{policy: policy}
	}
}

// followByRules moves nothing if two rules that fit the present tag disagree.
func (o optIn) followByRules(under []*Rule, present string) (found follow) {
	for _, rule := range under {
		if rule.Follow == nil || rule.Problem != "" {
			continue
		}
		matches := func(tag string) bool { return slices.ContainsFunc(Spellings(aliasesOf(under), tag), rule.MatchesImage) }
		if !rule.Follow.Fits(present) && o.hasSeveralTags(matches) {
			continue
		}
		if found.policy != nil && found.policy.String() != rule.Follow.String() {
			return follow{unusable: ledger.Say(ledger.Skipped, ledger.Contested,
				"%s follows %s and %s follows %s, so it does not move; narrow one of them, or choose with %s",
				found.rules[0].Key, found.policy, rule.Key, rule.Follow, annotation.Follow)}
		}
		found = follow{policy: rule.Follow, rules: append(found.rules, rule)}
	}
	return found
}

// hasSeveralTags reports whether the template has more than one tag that matches.
func (o optIn) hasSeveralTags(matches func(tag string) bool) bool {
	matching := filter(o.spec().GetContainers(), func(c *pb.Container) bool { return matches(c.GetTag()) })
	return slices.ContainsFunc(matching, func(c *pb.Container) bool { return c.GetTag() != matching[0].GetTag() })
}

// followNotices says that a workload's own annotation moves nothing, where no track does.
func (o optIn) followNotices(tracks []*track) []*ledger.Verdict {
	value := o.ownFollowValue()
	if value == "" || isNever(value) || slices.ContainsFunc(tracks, (*track).followsVersions) {
		return nil
	}
	why := "no container has a tag that fits it, and no digest of your own"
	switch {
	case !o.hasWritableTemplate():
		why = "only a " + kinds.Workloads.Rollable().Names() + " with a template of its own can change its tag"
	case isNever(o.ownRefreshValue()):
		why = annotation.Refresh + " is never"
	}
	return []*ledger.Verdict{ledger.Say(ledger.Skipped, ledger.NotFollowed, "%s moves nothing, since %s", annotation.Follow, why)}
}

// tag returns the bare tag that the containers have.
func (u *use) tag() string { return imagename.BareTag(u.image()) }

func (u *use) repositories() (repositories []string) {
	for _, name := range u.names {
		repositories = append(repositories, imagename.Repository(name))
	}
	return repositories
}

// isOfRepository reports whether a fully qualified tag is one of the use's repository, under any of its names.
func (u *use) isOfRepository(image string) bool {
	return hasName(u.names, imagename.WithTag(image, u.tag()))
}

func (u *use) containerNames() (names []string) {
	for _, container := range u.template {
		names = append(names, container.GetName())
	}
	return names
}

// continues reports whether a stored track of versions is about this use's containers, whatever their tag is now.
func (u *use) continues(stored *pb.Track) bool {
	wasFollowed := func(c *pb.Container) bool { return slices.Contains(stored.GetFollowing().GetContainers(), c.GetName()) }
	isOwnName := func(name string) bool { return name == stored.GetImage() || slices.Contains(stored.GetNames(), name) }
	return slices.ContainsFunc(u.template, wasFollowed) && slices.ContainsFunc(u.repositories(), isOwnName)
}

// formerVersionUse stands in for the use of a stored track of versions whose rule has been deleted. It may return nil.
func formerVersionUse(uses []*use, stored *pb.Track) *use {
	image := firstOf(uses, func(u *use) bool { return u.useKind == ofImage && u.continues(stored) })
	policy, err := versions.ParseAny(stored.GetFollowing().GetFollow())
	if image == nil || err != nil {
		return nil
	}
	u := image.forVersions()
	u.follow.policy = policy
	return u
}

// whyNotFollow says why the containers may not move to a fully qualified tag, as a clause on that, or returns "".
func (u *use) whyNotFollow(image string) string {
	tag := imagename.BareTag(image)
	if why := u.follow.policy.WhyNot(u.tag(), tag); why != "" {
		return why
	}
	// A container that left the rule's scope would be left alone in the middle of its rollout.
	for _, rule := range u.follow.rules {
		if !u.wouldMatch(rule, tag) {
			return "is not among the images of " + rule.Key
		}
	}
	return ""
}

// wouldMatch reports whether a rule's images would match the containers under another bare tag.
func (u *use) wouldMatch(rule *Rule, tag string) bool {
	return slices.ContainsFunc(u.names, func(name string) bool { return rule.MatchesImage(imagename.WithTag(name, tag)) })
}
