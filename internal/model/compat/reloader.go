package compat

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	reloaderDomain = "reloader.stakater.com"
	reloaderAuto   = reloaderDomain + "/auto"
	reloaderSearch = reloaderDomain + "/search"
	reloaderMatch  = reloaderDomain + "/match"
	reloaderIgnore = reloaderDomain + "/ignore"
	// Reloader reads this on Argo Rollouts only.
	reloaderStrategy = reloaderDomain + "/rollout-strategy"
	reloaderPause    = "deployment." + reloaderDomain + "/pause-period"
)

// ReloaderPausedAt is the annotation that Reloader puts on a Deployment which it has paused.
const ReloaderPausedAt = "deployment." + reloaderDomain + "/paused-at"

// reloaderKeys are the annotations for one kind.
type reloaderKeys struct{ kind, auto, named, exclude string }

var reloaderKinds = []reloaderKeys{
	{
		kind:    kinds.ConfigMap.Name,
		auto:    "configmap." + reloaderAuto,
		named:   "configmap." + reloaderDomain + "/reload",
		exclude: "configmaps.exclude." + reloaderDomain + "/reload",
	},
	{
		kind:    kinds.Secret,
		auto:    "secret." + reloaderAuto,
		named:   "secret." + reloaderDomain + "/reload",
		exclude: "secrets.exclude." + reloaderDomain + "/reload",
	},
}

// ReloaderTerms is what a workload asks of Reloader. The zero value is nothing.
type ReloaderTerms struct {
	Unhonoured
	// Reload is set if some change would reload it, and Never if its annotations say that none does.
	Reload, Never bool
	// Pause is how long after a first change the rollout comes.
	Pause time.Duration
	// KeepsRevision is set if the pods are to be replaced without a change of the template. Reloader does that only for a
	// workload that is updated in stages.
	KeepsRevision bool

	byKind map[string]reloaderSelection
}

// reloaderSelection says which ConfigMaps, or which Secrets, reload a workload.
type reloaderSelection struct {
	// auto selects all that the pods read, and search those of them that are annotated as a match.
	auto, search bool
	// declined is set if an annotation for auto is there, and says no.
	declined bool
	named    []*regexp.Regexp
	excluded []string
}

// ReadReloader reads the annotations of a workload and of its pod template.
func ReadReloader(workload, template map[string]string) ReloaderTerms {
	terms := ReloaderTerms{byKind: map[string]reloaderSelection{}}
	// The marks of a ConfigMap mean nothing on a workload, but are known, since a chart's common annotations may put them there.
	known := []string{reloaderAuto, reloaderSearch, reloaderPause, reloaderMatch, reloaderIgnore, reloaderStrategy}
	selectsAny, declinesAll := false, true
	for _, keys := range reloaderKinds {
		selection := terms.readSelection(keys, workload, template)
		terms.byKind[keys.kind] = selection
		known = append(known, keys.auto, keys.named, keys.exclude)
		selectsAny = selectsAny || selection.auto || selection.search || len(selection.named) > 0
		declinesAll = declinesAll && selection.declined
	}
	if period, set := workload[reloaderPause]; set {
		var err error
		if terms.Pause, err = time.ParseDuration(period); err != nil {
			terms.refuse(reloaderPause, "is %.60q, which is no length of time", period)
		}
	}
	terms.refuseOthers(Reloader, known, workload, template)
	terms.KeepsRevision = workload[reloaderStrategy] == "restart"
	terms.Reload = selectsAny && !terms.Refused
	terms.Never = declinesAll && !selectsAny
	return terms
}

// readSelection reads the annotations for one kind. Those of the template count only if the workload has none.
func (r *ReloaderTerms) readSelection(keys reloaderKeys, workload, template map[string]string) reloaderSelection {
	source := workload
	if firstKey(source, keys.named, reloaderAuto, keys.auto, reloaderSearch) == "" {
		source = template
	}
	selection := reloaderSelection{
		auto:     isTrue(source[reloaderAuto]) || isTrue(source[keys.auto]),
		search:   source[reloaderSearch] == "true",
		excluded: items(workload[keys.exclude]),
	}
	mentionsAuto := source[reloaderAuto] != "" || source[keys.auto] != ""
	selection.declined = mentionsAuto && !selection.auto
	for _, item := range items(source[keys.named]) {
		// Reloader puts no group around the expression, so a|b takes what begins with a or ends with b.
		pattern, err := regexp.Compile("^" + item + "$")
		if err != nil {
			r.refuse(keys.named, "has %.60q, which is no regular expression", item)
			continue
		}
		selection.named = append(selection.named, pattern)
	}
	return selection
}

func isTrue(value string) bool {
	is, _ := strconv.ParseBool(value) // What does not parse means no.
	return is
}

// items splits a list as Reloader does, at commas only.
func items(list string) (found []string) {
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			found = append(found, item)
		}
	}
	return found
}

// HasNamedSources reports whether annotations can name a ConfigMap or a Secret that the pods do not read.
func HasNamedSources(annotations map[string]string) bool {
	return slices.ContainsFunc(reloaderKinds, func(keys reloaderKeys) bool { return annotations[keys.named] != "" })
}

// NamesAny reports whether the workload has a list of names for a kind.
func (r ReloaderTerms) NamesAny(kind string) bool { return len(r.byKind[kind].named) > 0 }

// Names reports whether the workload's list for a kind matches a name.
func (r ReloaderTerms) Names(kind, name string) bool {
	return slices.ContainsFunc(r.byKind[kind].named, func(pattern *regexp.Regexp) bool { return pattern.MatchString(name) })
}

// Spares reports whether a ConfigMap or a Secret is ignored or excluded, which comes before all else.
func (r ReloaderTerms) Spares(source *pb.Object) bool {
	ref := source.GetRef()
	ignored := r.byKind != nil && source.GetAnnotations()[reloaderIgnore] == "true"
	return ignored || slices.Contains(r.byKind[ref.GetKind()].excluded, ref.GetName())
}

// Declines reports whether the workload says no to reloads for a kind, apart from those that it names or searches for.
func (r ReloaderTerms) Declines(kind string) bool { return r.byKind[kind].declined }

// Wants reports whether a source, which the pods' spec or the workload names, is one of those asked for. One that is only
// in volumes which no container mounts has to be asked for by name.
func (r ReloaderTerms) Wants(source *pb.Object, isUnmounted bool) bool {
	kind := source.GetRef().GetKind()
	selection := r.byKind[kind]
	matches := selection.search && source.GetAnnotations()[reloaderMatch] == "true"
	return !isUnmounted && (selection.auto || matches) || r.Names(kind, source.GetRef().GetName())
}
