package refresh

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/versions"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// member is one track of a workload in a stage, as its stored case has it. Containers that follow versions are two members: one
// for the track of their tag, and one for that of the versions.
type member struct {
	decided  *pb.Case
	track    *pb.Track
	standing *pb.Standing
}

func (m member) name() string { return ledger.Describe(m.decided.GetSubject()) }

// tag returns the bare tag that the member's containers have.
func (m member) tag() string {
	return cmp.Or(m.track.GetFollowing().GetPresent(), imagename.BareTag(m.track.GetImage()))
}

// waitsFor reports whether a track of the stage's cluster is in a rule's stage, by its standing. One that both rules match is in
// the later stage, and would otherwise wait for itself.
func (r *Rule) waitsFor(standing *pb.Standing, isInOwnCluster bool) bool {
	isLater := isInOwnCluster && slices.Contains(standing.GetRules(), r.Key)
	return !isLater && slices.Contains(standing.GetRules(), r.Stage.ruleKey())
}

// membersOf returns the tracks for a use's repository in the stage of a rule, sorted by workload.
func membersOf(in *input, rule *Rule, u *use) (members []member) {
	there := in.cluster.View.Known(rule.Stage.Cluster)
	if there == nil {
		return nil
	}
	repositories := repositoriesOf(withSynonyms(u.names...))
	cases := map[*pb.Case]bool{}
	for _, repository := range repositories {
		for decided := range there.TrackingIn(repository) {
			cases[decided] = true
		}
	}
	isOwn := func(repository string) bool { return slices.Contains(repositories, repository) }
	for decided := range cases {
		for i, t := range view.Tracks(decided) {
			standing := standingAt(decided, i)
			if rule.waitsFor(standing, there == in.cluster) && slices.ContainsFunc(view.Repositories(t), isOwn) {
				members = append(members, member{decided: decided, track: t, standing: standing})
			}
		}
	}
	slices.SortStableFunc(members, func(a, b member) int {
		x, y := a.decided.GetSubject(), b.decided.GetSubject()
		return cmp.Or(cmp.Compare(x.GetNamespace(), y.GetNamespace()), cmp.Compare(x.GetName(), y.GetName()),
			cmp.Compare(x.GetUid(), y.GetUid()))
	})
	return members
}

// addressedBy returns the members that have a push's tag or follow its series, so that a variant such as -alpine holds nothing
// up. If there are none, the stage gets its builds under another tag, and all of its members count.
func addressedBy(push *pb.Push, members []member) []member {
	tag := imagename.BareTag(push.GetImage())
	addressed := filter(members, func(m member) bool {
		if m.tag() == tag || m.track.GetFollowing() == nil {
			return m.tag() == tag
		}
		// A member whose policy cannot be read may be meant.
		follow, err := versions.ParseAny(m.track.GetFollowing().GetFollow())
		return err != nil || follow.WhyNot(m.tag(), tag) == "" || follow.WhyNot(tag, m.tag()) == ""
	})
	if len(addressed) == 0 {
		return members
	}
	return addressed
}

// isOfEarlierStage reports whether a case of the track's own cluster is in a stage that comes before that track, however far back.
func isOfEarlierStage(in *input, t *track, other *pb.Case) bool {
	isUnder := func(rule *Rule) bool {
		return slices.ContainsFunc(other.GetStandings(), func(s *pb.Standing) bool { return slices.Contains(s.GetRules(), rule.Key) })
	}
	return slices.ContainsFunc(t.use.stagedRules(), func(own *Rule) bool {
		chain, _ := own.chain(in.cluster.View)
		isEarlier := func(rule *Rule) bool { return slices.Contains(in.Rules, rule) && isUnder(rule) }
		return !isUnder(own) && slices.ContainsFunc(chain[1:], isEarlier)
	})
}

// touchLaterStages touches the cases of a cluster that wait for a stage on which a record of the source bears. A rollout in the
// stage makes many records and each of those cases reads all of its members, so it passes over what they do not go by.
func touchLaterStages(cluster, source *view.Cluster, record proto.Message, touch func(string)) {
	if !cluster.HasStaged() {
		return
	}
	waiting := filter(RulesIn(cluster.Rules), func(rule *Rule) bool { return rule.Stage != nil && rule.Stage.Cluster == source.Name })
	news := stageNews{repositories: map[string]bool{}, isMember: func(standing *pb.Standing) bool {
		return slices.ContainsFunc(waiting, func(rule *Rule) bool { return rule.waitsFor(standing, cluster == source) })
	}}
	news.read(source, record)
	for repository := range cluster.StagedRepositories() {
		if !news.bearsOnAll && !news.repositories[repository] {
			continue
		}
		for decided := range cluster.Staged(repository) {
			if news.bearsOnAll || !news.isOfPods || decided.GetStagedByPods() {
				touch(decided.GetKey().GetUid())
			}
		}
	}
}

// stageNews is what a record may change of the stages in its cluster.
type stageNews struct {
	isMember     func(*pb.Standing) bool
	bearsOnAll   bool
	repositories map[string]bool
	// isOfPods is set if it changes nothing that is read from the members' cases.
	isOfPods bool
}

func (n *stageNews) read(source *view.Cluster, record proto.Message) {
	switch r := record.(type) {
	case *pb.Cluster, *pb.Term, *pb.Identity:
		n.bearsOnAll = true
	case *pb.Case:
		before := source.Case(view.KeyOf(r.GetKey()))
		n.add(before, r)
		n.isOfPods = outlineForStages(before) == outlineForStages(r)
	case *pb.Removed, *pb.Object:
		removed, _ := r.(*pb.Removed)
		n.bearsOnAll, n.isOfPods = removed.GetClusterState(), removed.GetCaseKey() == nil
		n.add(source.Case(view.KeyOf(removed.GetCaseKey())))
		fact, _ := r.(*pb.Object)
		if kinds.KeyOf(cmp.Or(fact.GetRef(), removed.GetObject())) == RuleKind {
			n.bearsOnAll = true
		} else {
			affected{source, func(uid string) { n.add(source.Case(caseKey(uid))) }}.by(record)
		}
	}
}

func (n *stageNews) add(cases ...*pb.Case) {
	for _, decided := range cases {
		for i, t := range view.Tracks(decided) {
			for _, repository := range view.Repositories(t) {
				n.repositories[repository] = n.repositories[repository] || n.isMember(standingAt(decided, i))
			}
		}
	}
}

// outlineForStages returns all that membersOf, addressedBy and byStandings read of a case.
func outlineForStages(decided *pb.Case) string {
	var outline strings.Builder
	for i, t := range view.Tracks(decided) {
		standing, push := standingAt(decided, i), t.GetPush()
		fmt.Fprintln(&outline, t.GetNames(), t.GetFollowing().GetPresent(), t.GetFollowing().GetFollow(), pushes.Key(push),
			push.GetDigest(), push.GetRollback().GetWhy(), standing.GetRules(), standing.GetResult(), policy.AwaitsStage(standing))
		if standing.GetResult() == ledger.Failed {
			outline.WriteString(standing.GetMessage())
		}
	}
	for _, failed := range decided.GetRefresh().GetFailedBuilds() {
		fmt.Fprintln(&outline, pushes.Key(failed.GetPush()), failed.GetWhy())
	}
	return outline.String()
}
