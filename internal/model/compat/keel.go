package compat

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	keelPolicy      = "keel.sh/policy"
	keelOldPolicy   = "keel.observer/policy"
	keelMatchTag    = "keel.sh/matchTag"
	keelOldMatchTag = "keel.sh/match-tag"
	keelPreRelease  = "keel.sh/matchPreRelease"
	keelTrigger     = "keel.sh/trigger"
	keelSchedule    = "keel.sh/pollSchedule"
	keelInit        = "keel.sh/initContainers"
	keelVolumes     = "keel.sh/imageVolumes"
	keelContainers  = "keel.sh/monitorContainers"
	keelApprovals   = "keel.sh/approvals"
	keelPullSecret  = "keel.sh/imagePullSecret"
)

// KeelPrefix begins the text of a policy of Keel's. KeelAnyPreRelease ends that of a semver policy which may change the pre-release.
const (
	KeelPrefix        = "keel:"
	KeelAnyPreRelease = ",matchPreRelease=false"
)

var (
	// keelExtras change nothing about which pods restart, or when.
	keelExtras = []string{"keel.sh/releaseNotes"}
	// keelKnown lists the keys that are not refused as unknown.
	// The last counts only with approvals, which are refused by themselves.
	keelKnown = slices.Concat(keelExtras, []string{
		keelPolicy, keelOldPolicy, keelMatchTag, keelOldMatchTag, keelTrigger, keelSchedule, keelInit, keelContainers, keelApprovals,
		keelVolumes, keelPullSecret, keelPreRelease, annotation.KeelNotify, "keel.sh/approvalDeadline",
	})
)

// KeelTerms is what a workload asks of Keel. The zero value is nothing.
type KeelTerms struct {
	Unhonoured
	// Refresh is set for the policies force and regexp, under which a push of the present tag can restart the pods. Refreshes
	// tells for each tag. Never is set for the policy never.
	Refresh, Never bool
	// Follow is the text of the policy by which containers move to other tags, for versions.ParseAny, or "".
	Follow string
	// Poll is 0 for none.
	Poll time.Duration
	// PullSecret names a Secret in the workload's namespace, to look its tags up with.
	PullSecret string

	withInit, withVolumes bool
	containers            *regexp.Regexp
	// restartsFor matches the present tags for whose pushes Keel restarts the pods. It is nil if there are none.
	restartsFor *regexp.Regexp
}

// ReadKeel reads a workload's own labels and annotations.
func ReadKeel(labels, annotations map[string]string) KeelTerms {
	source := annotations
	if firstKey(source, keelPolicy, keelOldPolicy) == "" {
		source = labels
	}
	policyKey := firstKey(source, keelPolicy, keelOldPolicy)
	if policy := source[policyKey]; policy == "" || policy == "never" {
		return KeelTerms{Never: policy == "never"}
	}
	terms := KeelTerms{withInit: annotations[keelInit] == "true", withVolumes: annotations[keelVolumes] == "true"}
	terms.readPolicy(source, policyKey)
	if needsVotes(labels[keelApprovals]) || needsVotes(annotations[keelApprovals]) {
		terms.refuse(keelApprovals, "is not supported; use a RefreshRule with mode: Approve in its place")
	}
	if cmp.Or(annotations[keelTrigger], labels[keelTrigger]) == "poll" {
		terms.readSchedule(cmp.Or(annotations[keelSchedule], "@every 1m"))
	}
	var err error
	if terms.containers, err = regexp.Compile(cmp.Or(annotations[keelContainers], labels[keelContainers])); err != nil {
		terms.refuse(keelContainers, "is no regular expression")
	}
	terms.refuseOthers(Keel, keelKnown, labels, annotations)
	if terms.Refused {
		return KeelTerms{Unhonoured: terms.Unhonoured}
	}
	for _, key := range Keys(Keel, labels, annotations) {
		if slices.Contains(keelExtras, key) {
			terms.ignore(key)
		}
	}
	terms.PullSecret = strings.TrimSpace(cmp.Or(labels[keelPullSecret], annotations[keelPullSecret]))
	return terms
}

var (
	anyTag    = regexp.MustCompile(``)
	latestTag = regexp.MustCompile(`^latest$`)
)

// readPolicy takes matchTag and matchPreRelease only from where the policy is, as Keel does.
func (k *KeelTerms) readPolicy(source map[string]string, key string) {
	policy := source[key]
	k.Follow = KeelPrefix + policy
	switch {
	case policy == "force":
		k.Refresh, k.restartsFor = true, anyTag
		if source[firstKey(source, keelMatchTag, keelOldMatchTag)] == "true" {
			k.Follow = ""
		}
	case slices.Contains([]string{"all", "major", "minor", "patch"}, policy):
		k.restartsFor = latestTag
		if match, isSet := source[keelPreRelease]; isSet && match != "true" {
			k.Follow += KeelAnyPreRelease
		}
	case strings.HasPrefix(policy, "regexp:"):
		// Whoever parses Follow reports an expression that does not compile.
		k.restartsFor, _ = regexp.Compile(strings.TrimPrefix(policy, "regexp:"))
		k.Refresh = k.restartsFor != nil
	case !strings.HasPrefix(policy, "glob:"):
		k.refuse(key, "is %.60q, which is none of Keel's policies", policy)
	}
}

func needsVotes(approvals string) bool { return approvals != "" && approvals != "0" }

// firstKey returns the first of the keys that is there, or "".
func firstKey(all map[string]string, keys ...string) string {
	for _, key := range keys {
		if _, there := all[key]; there {
			return key
		}
	}
	return ""
}

// readSchedule refuses a cron expression, since it may be what keeps restarts to the night.
func (k *KeelTerms) readSchedule(schedule string) {
	length, every := strings.CutPrefix(strings.TrimSpace(schedule), "@every ")
	if poll, err := time.ParseDuration(strings.TrimSpace(length)); every && err == nil {
		k.Poll = max(poll, time.Second)
	} else {
		k.refuse(keelSchedule, "is %.60q; use the form @every 5m, and a RefreshRule's window for the time of day", schedule)
	}
}

// Refreshes reports whether Keel would restart the pods for a push of the fully qualified tag that a container has.
func (k KeelTerms) Refreshes(tag string) bool {
	return k.restartsFor != nil && k.restartsFor.MatchString(tag[strings.LastIndexByte(tag, ':')+1:])
}

// Follows reports whether Keel would look at a container's image. Terms that ask for nothing rule no container out.
func (k KeelTerms) Follows(container *pb.Container) bool {
	if !k.Refresh && k.Follow == "" {
		return true
	}
	if kinds.IsVolume(container) {
		return k.withVolumes && k.containers.MatchString(strings.TrimPrefix(container.GetName(), kinds.VolumePrefix))
	}
	return (k.withInit || !container.GetInit()) && k.containers.MatchString(container.GetName())
}
