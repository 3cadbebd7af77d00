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

// ownerOf returns the owner that a ConfigMap names. If it names none, the assessment reports a damaged anchor, or is nil
// for a ConfigMap that is no anchor at all. The label alone makes no anchor, since what an anchor owns often has it too.
func (r *Rule) ownerOf(configMap *pb.Object) (*pb.Ref, *deletion.Assessment) {
	ref := configMap.GetRef()
	uid := configMap.GetFields()[r.UID.Key]
	name := configMap.GetLabels()[r.NameLabel]
	hasAnchorsName := name != "" && ref.GetName() == name+r.NameSuffix
	switch {
	case uid == nil, uid.GetMissing() && !hasAnchorsName:
		return nil, nil
	case !hasAnchorsName:
		return nil, damaged("its name is not its label %s=%q followed by %q", r.NameLabel, name, r.NameSuffix)
	case uid.GetText() == "":
		return nil, damaged("it has no UID at %s", r.UID.Path)
	case !uidPattern.MatchString(uid.GetText()):
		return nil, damaged("%s is %.60q, which is no UID", r.UID.Path, uid.GetText())
	default:
		owner := &pb.Ref{ApiVersion: r.Owner.APIVersion, Kind: r.Owner.Name, Namespace: ref.GetNamespace(), Name: name, Uid: uid.GetText()}
		return owner, nil
	}
}

func damaged(format string, args ...any) *deletion.Assessment {
	return deletion.Keep(ledger.Say(ledger.Skipped, ledger.InvalidAnchor, format+", so it is kept", args...))
}

// judge compares the owner that an anchor in a cluster names with the object that has that name. That object is nil only
// if there is known to be none. judge returns nil if the anchor is in use.
func (r *Rule) judge(cluster string, named *pb.Ref, owner *pb.Object) *deletion.Assessment {
	who := "its owner " + ledger.Describe(named) + " in cluster " + r.OwnerCluster
	var verdict *ledger.Verdict
	switch uid := owner.GetRef().GetUid(); {
	case owner == nil:
		verdict = ledger.Say(ledger.Done, ledger.OwnerGone, "%s is gone; it had the UID %s", who, named.GetUid())
	case !strings.EqualFold(uid, named.GetUid()):
		verdict = ledger.Say(ledger.Done, ledger.OwnerReplaced, "%s has the UID %s, and the anchor names %s", who, uid, named.GetUid())
	case r.ClusterList == nil:
		return nil
	default:
		return r.judgeClusterList(cluster, who, named, owner)
	}
	// Both causes have one basis, so that the grace goes on if another object takes the name of an owner that is gone.
	basis := strings.Join([]string{"gone", r.OwnerCluster, r.Owner.Key(), named.GetUid()}, " ")
	return &deletion.Assessment{Basis: basis, Verdict: verdict}
}

// judgeClusterList is judge for an owner that exists, and has to list the anchor's cluster.
func (r *Rule) judgeClusterList(cluster, who string, named *pb.Ref, owner *pb.Object) *deletion.Assessment {
	switch list := owner.GetFields()[r.ClusterList.Key]; {
	case list.GetProblem() != "":
		return deletion.Keep(ledger.Say(ledger.Skipped, ledger.OwnerUnknown,
			"%s has a malformed list of clusters, so it is kept: %s", who, list.GetProblem()))
	case list == nil || list.GetMissing():
		return deletion.Keep(ledger.Say(ledger.Skipped, ledger.OwnerUnknown,
			"%s has no list of clusters at %s, so it is kept", who, r.ClusterList.Path))
	case slices.ContainsFunc(list.GetItems(), func(listed string) bool { return strings.EqualFold(listed, cluster) }):
		return nil
	default:
		return &deletion.Assessment{
			Basis:   "unlisted " + named.GetUid(),
			Epoch:   owner.GetFieldsVersion(),
			Verdict: ledger.Say(ledger.Done, ledger.ClusterNotListed, "%s does not list cluster %s", who, cluster),
		}
	}
}

// Assess implements deletion.Rule.
//
// It may take an owner that the view lacks for gone, since the rule is ready: the owner's cluster is being followed.
func (r *Rule) Assess(cluster *view.Cluster, configMap *pb.Object) *deletion.Assessment {
	named, damage := r.ownerOf(configMap)
	if named == nil {
		return damage
	}
	ownerCluster := cluster.View.Known(r.OwnerCluster)
	if ownerCluster.KindState(r.Owner.Key()).GetClusterScoped() {
		named.Namespace = ""
	}
	assessment := r.judge(cluster.Name, named, ownerCluster.Find(named))
	if assessment != nil {
		assessment.Epoch += " " + configMap.GetFieldsVersion()
	}
	return assessment
}

// Reassess implements deletion.Rule.
func (r *Rule) Reassess(ctx context.Context, check deletion.Recheck, configMap *pb.Object) (*deletion.Assessment, error) {
	named, damage := r.ownerOf(configMap)
	if named == nil {
		return damage, nil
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
	assessment := r.judge(check.Surroundings.Cluster, named, owner)
	if assessment == nil {
		return nil, ledger.Say(ledger.Skipped, ledger.OwnerExists, "by a live read, its owner %s is there and wants it", who)
	}
	return assessment, nil
}

// Unready implements policy.ReadinessCheck. A rule that reads lists of clusters needs this cluster's real name. No owner
// lists a default name such as "local", so every anchor would be deleted.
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
	owner, _ := r.ownerOf(object)
	if owner == nil {
		return nil
	}
	return ledger.Say(ledger.Skipped, ledger.OwnerExists, "its owner %s is there and wants it", ledger.Describe(owner))
}
