package compat

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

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

// reloaderKeys are the annotations for one kind.
type reloaderKeys struct{ kind, auto, named, exclude string }

var reloaderKinds = []reloaderKeys{
	{kinds.ConfigMap.Name, "configmap." + reloaderAuto, "configmap." + reloaderDomain + "/reload", "configmaps.exclude." + reloaderDomain + "/reload"},
	{kinds.Secret, "secret." + reloaderAuto, "secret." + reloaderDomain + "/reload", "secrets.exclude." + reloaderDomain + "/reload"},
}

// ReloaderTerms is what a workload asks of Reloader. The zero value is nothing.
type ReloaderTerms struct {
	Findings
	// Reload is set if some change would reload it, and Never if its annotations say that none does.
	Reload, Never bool
	// Pause is how long after a first change the rollout comes.
	Pause time.Duration

	byKind map[string]reloaderWish
}

type reloaderWish struct {
	// declined is set if an annotation for auto is there, and says no.
	auto, declined, search bool
	named                  []*regexp.Regexp
	excluded               []string
}

// ReadReloader reads the annotations of a workload and of its pod template.
func ReadReloader(workload, template map[string]string) (r ReloaderTerms) {
	// The marks of a ConfigMap mean nothing on a workload, where a chart's common annotations may put them.
	known, declined := []string{reloaderAuto, reloaderSearch, reloaderPause, reloaderMatch, reloaderIgnore, reloaderStrategy}, true
	r.byKind = map[string]reloaderWish{}
	for _, keys := range reloaderKinds {
		source := workload
		if firstKey(source, keys.named, reloaderAuto, keys.auto, reloaderSearch) == "" {
			source = template
		}
		wish := reloaderWish{auto: isTrue(source[reloaderAuto]) || isTrue(source[keys.auto]), search: source[reloaderSearch] == "true", excluded: items(workload[keys.exclude])}
		for _, item := range items(source[keys.named]) {
			if pattern, err := regexp.Compile("^(?:" + item + ")$"); err != nil {
				r.refuse(keys.named, "has %.60q, which is no regular expression", item)
			} else {
				wish.named = append(wish.named, pattern)
			}
		}
		wish.declined = !wish.auto && source[reloaderAuto]+source[keys.auto] != ""
		r.byKind[keys.kind], known = wish, append(known, keys.auto, keys.named, keys.exclude)
		r.Reload = r.Reload || wish.auto || wish.search || len(wish.named) > 0
		declined = declined && wish.declined
	}
	if period, set := workload[reloaderPause]; set {
		var err error
		if r.Pause, err = time.ParseDuration(period); err != nil {
			r.refuse(reloaderPause, "is %.60q, which is no length of time", period)
		}
	}
	if r.refuseOthers(Reloader, known, workload, template); slices.Contains(Keys(Reloader, workload, template), reloaderStrategy) {
		r.ignore(reloaderStrategy)
	}
	r.Reload, r.Never = r.Reload && !r.Refused, declined && !r.Reload
	return r
}

func isTrue(value string) bool {
	is, _ := strconv.ParseBool(value) // anything else is a no
	return is
}

func items(list string) []string {
	return strings.FieldsFunc(list, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

// HasNamedSources reports whether annotations can name a ConfigMap or a Secret that the pods do not read.
func HasNamedSources(annotations map[string]string) bool {
	return slices.ContainsFunc(reloaderKinds, func(keys reloaderKeys) bool { return annotations[keys.named] != "" })
}

// NamesAny reports whether the workload has a list of names for a kind.
func (r ReloaderTerms) NamesAny(kind string) bool { return len(r.byKind[kind].named) > 0 }

// Names reports whether that list takes in a name.
func (r ReloaderTerms) Names(kind, name string) bool {
	return slices.ContainsFunc(r.byKind[kind].named, func(pattern *regexp.Regexp) bool { return pattern.MatchString(name) })
}

// Spares reports whether a ConfigMap or a Secret is ignored or excluded, which comes before all else.
func (r ReloaderTerms) Spares(source *pb.Object) bool {
	ref := source.GetRef()
	return r.byKind != nil && source.GetAnnotations()[reloaderIgnore] == "true" || slices.Contains(r.byKind[ref.GetKind()].excluded, ref.GetName())
}

// Declines reports whether the workload says no to reloads for a kind, apart from those that it names or searches for.
func (r ReloaderTerms) Declines(kind string) bool { return r.byKind[kind].declined }

// Wants reports whether a source, which the pods read or the workload names, is one of those asked for.
func (r ReloaderTerms) Wants(source *pb.Object) bool {
	kind := source.GetRef().GetKind()
	return r.Names(kind, source.GetRef().GetName()) || r.byKind[kind].search && source.GetAnnotations()[reloaderMatch] == "true" || r.byKind[kind].auto
}
