package refresh

import (
	"cmp"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ofSources is the kind of the one use that stands for all of a workload's ConfigMaps and Secrets. A refresh for a
// change of one of them is called a reload.
var ofSources = &useKind{
	trigger:     changeTrigger{},
	annotation:  annotation.Reload,
	values:      `"true", "false", rollout, evict or delete`,
	limitsUnder: reloadLimits,
	podChoice: func(annotations map[string]string) (key, value string) {
		if value := reloadValue(annotations); value != "" {
			return annotation.Reload, value
		}
		return annotation.Refresh, refreshValue(annotations)
	},
}

// reloadLimits has a cooldown unless a rule turns it off, since a source can change far more often than an image.
func reloadLimits(under []*Rule) limits {
	strictest := limitsOf(under)
	if len(under) == 0 {
		strictest.cooldown = DefaultReloadCooldown
	}
	for _, rule := range under {
		strictest.cooldown = max(strictest.cooldown, rule.ReloadCooldown)
	}
	return strictest
}

// sourcesUse returns nil if the workload has nothing whose change could matter.
func (o optIn) sourcesUse(scope []*Rule) *use {
	if len(o.sources()) == 0 && !o.reloader().Reload {
		return nil
	}
	u := &use{useKind: ofSources, terms: o.reloadTerms(scope)}
	for _, pod := range o.Pods {
		u.pods = append(u.pods, podUse{Object: pod})
	}
	return u
}

func (o optIn) reloadTerms(scope []*Rule) terms {
	images := o.imageNames()
	under := rulesFor(scope, OnConfig, images)
	chosen := o.reloadChoice()
	// "true" names no strategy. It takes the one for pushes, or else that of the rules.
	if strings.EqualFold(chosen.value, "true") {
		forPushes, _ := ParseStrategy(o.imageChoice().value)
		byRules := termsByRules(under, chosen.since).strategy
		chosen.value = string(cmp.Or(forPushes, byRules, Auto))
	}
	// An annotation must not be a way around the window or the mode that the workload's pushes have.
	if len(under) == 0 && chosen.value != "" {
		under = rulesFor(scope, OnImage, images)
	}
	return newTerms(under, chosen)
}

// reloadChoice asks the template, the workload and Reloader's annotations, in that order, before it inherits a choice.
func (o optIn) reloadChoice() choice {
	changed := o.podTemplate().changed
	if value := o.ownReloadValue(); value != "" {
		return choice{value, changed}
	}
	switch reloader := o.reloader(); {
	case reloader.Reload && reloader.KeepsRevision && o.spec().GetStatus() != nil:
		return choice{string(Evict), later(changed, o.watched)}
	case reloader.Reload:
		return choice{string(Rollout), later(changed, o.watched)}
	case reloader.Never || reloader.Refused:
		return choice{never, changed}
	default:
		return o.inheritedReloadChoice()
	}
}

// inheritedReloadChoice is the choice of a workload that has no annotation for reloads. To opt out of refreshes is to
// opt out of reloads too.
func (o optIn) inheritedReloadChoice() choice {
	changed := o.podTemplate().changed
	if isNever(o.ownRefreshValue()) {
		return choice{never, changed}
	}
	namespace := o.Namespace.GetAnnotations()
	value := reloadValue(namespace)
	if value == "" && isNever(refreshValue(namespace)) {
		value = never
	}
	return choice{value, later(changed, o.Namespace.GetOptInChanged().AsTime())}
}

// ownReloadValue returns the value of sexton.dev/reload on the template, or else on the workload.
func (o optIn) ownReloadValue() string {
	return cmp.Or(reloadValue(o.podTemplate().annotations), reloadValue(o.Object.GetAnnotations()))
}

// reloadValue returns the value of sexton.dev/reload, with "never" in place of every other way to say no.
func reloadValue(annotations map[string]string) string {
	value := strings.TrimSpace(annotations[annotation.Reload])
	if value != "" && !annotation.Reloads(annotations) {
		return never
	}
	return value
}

// imageNames returns the tags of the workload's containers, for the rules' globs. A container that names only a digest
// gets an empty tag.
func (o optIn) imageNames() (tags []string) {
	containers := o.spec().GetContainers()
	if o.spec() == nil && len(o.Pods) > 0 {
		containers = o.Pods[0].GetPod().GetContainers()
	}
	for _, container := range containers {
		tags = append(tags, cmp.Or(container.GetTag(), imagename.Untagged(container.GetImage())))
	}
	return tags
}

// reloadsFor reports whether a change of some key of a source causes a reload, provided that the workload has opted in.
func (o optIn) reloadsFor(source *pb.Object) bool {
	return o.reloaderAllows(source) && !o.countsNoKey(source)
}

// reloaderAllows reports whether Reloader's annotations, if any, leave a source among those that cause a reload. As with its
// --auto-reload-all, they add to the opt-in of a rule or a namespace, unless they decline that for the source's kind.
func (o optIn) reloaderAllows(source *pb.Object) bool {
	switch reloader := o.reloader(); {
	case reloader.Spares(source):
		return false
	case o.ownReloadValue() != "" || reloader.Wants(source, o.useOfSource(source).GetUnmounted()):
		return true
	case reloader.Declines(source.GetRef().GetKind()):
		return false
	case !reloader.Reload:
		return true
	default:
		under := rulesFor(o.rulesInScope(), OnConfig, o.imageNames())
		return newTerms(under, o.inheritedReloadChoice()).optedIn
	}
}
