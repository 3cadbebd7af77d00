package anchor

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// uidPattern is wider than a UUID, which Kubernetes does not promise. It keeps out what a broken template leaves.
var uidPattern = regexp.MustCompile(`^[\w.:-]+$`)

// OwnerOf returns the owner that a ConfigMap names. If there is none, the finding reports a damaged anchor, or is nil
// for a ConfigMap that is no anchor: what an anchor owns often has the same label.
func OwnerOf(rule *Rule, configMap *pb.Object) (*pb.Ref, *deletion.Assessment) {
	ref, uid, name := configMap.GetRef(), configMap.GetFields()[rule.UID.Key], configMap.GetLabels()[rule.NameLabel]
	named := name != "" && ref.GetName() == name+rule.NameSuffix
	damaged := func(format string, args ...any) (*pb.Ref, *deletion.Assessment) {
		return nil, &deletion.Assessment{Verdict: ledger.Say(ledger.Skipped, ledger.InvalidAnchor, format+", so it is kept", args...)}
	}
	switch {
	case uid == nil || uid.GetMissing() && !named:
		return nil, nil
	case !named:
		return damaged("its name is not its label %s=%q followed by %q", rule.NameLabel, name, rule.NameSuffix)
	case uid.GetText() == "":
		return damaged("it has no UID at %s", rule.UID.Path)
	case !uidPattern.MatchString(uid.GetText()):
		return damaged("%s is %.60q, which is no UID", rule.UID.Path, uid.GetText())
	default:
		return &pb.Ref{ApiVersion: rule.Owner.APIVersion, Kind: rule.Owner.Name, Namespace: ref.GetNamespace(), Name: name, Uid: uid.GetText()}, nil
	}
}

// Judge compares the owner that an anchor in a cluster names with the object that has the name, which is nil only if
// there is known to be none. It returns nil if the anchor is in use.
func Judge(rule *Rule, cluster string, named *pb.Ref, owner *pb.Object) *deletion.Assessment {
	who := "its owner " + ledger.Describe(named) + " in cluster " + rule.OwnerCluster
	// One basis for both, since the owner has been gone all along if another takes its name.
	gone := strings.Join([]string{"gone", rule.OwnerCluster, rule.Owner.Key(), named.GetUid()}, " ")
	if owner == nil {
		return &deletion.Assessment{Basis: gone, Verdict: ledger.Say(ledger.Done, ledger.OwnerGone, "%s is gone; it had the UID %s", who, named.GetUid())}
	}
	if !strings.EqualFold(owner.GetRef().GetUid(), named.GetUid()) {
		return &deletion.Assessment{Basis: gone, Verdict: ledger.Say(ledger.Done, ledger.OwnerReplaced, "%s has the UID %s, and the anchor names %s", who, owner.GetRef().GetUid(), named.GetUid())}
	}
	if rule.ClusterList == nil {
		return nil
	}
	switch list := owner.GetFields()[rule.ClusterList.Key]; {
	case list.GetProblem() != "":
		return &deletion.Assessment{Verdict: ledger.Say(ledger.Skipped, ledger.OwnerUnknown, "%s has a malformed list of clusters, so it is kept: %s", who, list.GetProblem())}
	case list == nil || list.GetMissing():
		return &deletion.Assessment{Verdict: ledger.Say(ledger.Skipped, ledger.OwnerUnknown, "%s has no list of clusters at %s, so it is kept", who, rule.ClusterList.Path)}
	case slices.ContainsFunc(list.GetItems(), func(listed string) bool { return strings.EqualFold(listed, cluster) }):
		return nil
	default:
		return &deletion.Assessment{
			Basis: "unlisted " + named.GetUid(), Epoch: owner.GetFieldsVersion(),
			Verdict: ledger.Say(ledger.Done, ledger.ClusterNotListed, "%s does not list cluster %s", who, cluster),
		}
	}
}

// Assess implements deletion.Rule.
//
// It may take an owner that the view lacks for gone, since the rule is ready: the owner's cluster is being followed.
func (r *Rule) Assess(cluster *view.Cluster, configMap *pb.Object) *deletion.Assessment {
	named, finding := OwnerOf(r, configMap)
	if named == nil {
		return finding
	}
	there := cluster.View.Known(r.OwnerCluster)
	if there.KindState(r.Owner.Key()).GetClusterScoped() {
		named.Namespace = ""
	}
	if finding = Judge(r, cluster.Name, named, there.Find(named)); finding != nil {
		finding.Epoch += " " + configMap.GetFieldsVersion()
	}
	return finding
}

// Reassess implements deletion.Rule.
func (r *Rule) Reassess(ctx context.Context, check deletion.Recheck, configMap *pb.Object) (*deletion.Assessment, error) {
	named, damaged := OwnerOf(r, configMap)
	if named == nil {
		return damaged, nil
	}
	query := &pb.ObjectQuery{Ref: named}
	if r.ClusterList != nil {
		query.Fields = []string{r.ClusterList.Key}
	}
	who := ledger.Describe(named)
	owner, err := check.Reader.LookUp(ctx, r.OwnerCluster, query)
	if err != nil {
		return nil, ledger.Say(ledger.Waiting, ledger.OwnerUnknown, "whether its owner %s is gone is unknown: %.1000v", who, err)
	}
	assessment := Judge(r, check.Surroundings.Cluster, named, owner)
	if assessment == nil {
		return nil, ledger.Say(ledger.Skipped, ledger.OwnerExists, "by a live read, its owner %s is there and wants it", who)
	}
	return assessment, nil
}

// Unready implements policy.ReadinessCheck. No owner lists a default name such as "local", so every anchor would go.
func (r *Rule) Unready(cluster *view.Cluster) *ledger.Verdict {
	if r.ClusterList == nil || cluster.State.GetNamed() {
		return nil
	}
	return ledger.Say(ledger.Held, ledger.InvalidSpec,
		"spec.owner.clustersPath needs this cluster's name as owners list it; give it with --cluster NAME, since %q is only a default",
		cluster.Name)
}

// WhyKept implements deletion.Rule.
func (r *Rule) WhyKept(_ *view.Cluster, object *pb.Object) *ledger.Verdict {
	owner, _ := OwnerOf(r, object)
	if owner == nil {
		return nil
	}
	return ledger.Say(ledger.Skipped, ledger.OwnerExists, "its owner %s is there and wants it", ledger.Describe(owner))
}
