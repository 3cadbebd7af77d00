package usage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gobwas/glob"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/support/typo"
)

// Groups holds the globs on the API groups whose custom resources are searched for mentions.
type Groups []*glob.Pattern

// builtInGroups lists the API groups of Kubernetes itself that have a dot. Those without one are all its own. Others
// that end in k8s.io, such as gateway.networking.k8s.io, come from CRDs.
var builtInGroups = []string{
	"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io",
	"certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io",
	"internal.apiserver.k8s.io", "networking.k8s.io", "node.k8s.io", "rbac.authorization.k8s.io", "resource.k8s.io",
	"scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io",
}

// isSearchable reports whether a group has custom resources. Sexton's rules do not count, since they name what they delete.
func isSearchable(group string) bool {
	return strings.Contains(group, ".") && !slices.Contains(builtInGroups, group) && group != kinds.SextonGroup
}

// Covers reports whether one of the globs matches a group, which may be one of Kubernetes' own.
func (g Groups) Covers(group string) bool {
	return slices.ContainsFunc(g, func(pattern *glob.Pattern) bool { return pattern.Match(group) })
}

// Includes reports whether all kinds of a group are searched.
func (g Groups) Includes(group string) bool { return isSearchable(group) && g.Covers(group) }

// Mistake names a glob that matches none of a cluster's groups, and the group left out that it is likely meant for. It
// returns "" if there is none. A glob that resembles nothing is taken for the group of software that is not installed.
func (g Groups) Mistake(served []string) string {
	served = slices.Sorted(slices.Values(served))
	for _, pattern := range g {
		if slices.ContainsFunc(served, pattern.Match) {
			continue
		}
		for _, group := range served {
			if isSearchable(group) && !g.Covers(group) && resembles(pattern.String(), group) {
				return fmt.Sprintf("spec.search has %q, which matches no API group here and is likely meant for %s", pattern, group)
			}
		}
	}
	return ""
}

// resembles reports whether a text is a typo of a group, or has a part more or less, as the name of a CRD does.
func resembles(text, group string) bool {
	hasMore := strings.HasSuffix(text, "."+group)
	hasLess := strings.HasSuffix(group, "."+text) || strings.HasPrefix(group, text+".")
	domain, isGlob := strings.CutPrefix(text, "*.")
	_, parent, _ := strings.Cut(group, ".")
	isTypo := typo.Within(2, domain, group) || isGlob && typo.Within(2, domain, parent)
	return hasMore || hasLess || isTypo
}
