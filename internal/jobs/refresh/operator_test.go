package refresh_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The rule's settings that restrain it. The window is open from 03:00 to 05:00.
const (
	suspended = `, "suspend": true`
	dry       = `, "mode": "DryRun"`
	approving = `, "mode": "Approve"`
	windowed  = `, "window": {"cron": "0 3 * * *", "duration": "2h"}`
)

// operator answers as the gateway does for a person. It keeps its own record of what it has said, by which it judges
// each write.
type operator struct {
	*world
	// restraint is the rule's present setting, if there is a rule.
	restraint string
	refused   map[subject]bool
	// approved holds the rule under which each approval was given.
	approved map[subject]string
	// accepted holds the workloads for which it has accepted that a restart pulls an image that is held back.
	accepted map[string]bool
	// writes counts the writes for each cause since the operator last changed its mind.
	writes map[string]int
}

// subject is the refresh of one workload for one push or change.
type subject struct {
	uid, push string
}

func newOperator(w *world) *operator {
	o := &operator{
		world: w, refused: map[subject]bool{}, approved: map[subject]string{}, accepted: map[string]bool{}, writes: map[string]int{},
	}
	w.beforeWrite = o.judge
	return o
}

func (o *operator) ruleVersion() string {
	return fmt.Sprint(o.rule.GetRef().GetUid(), o.rule.GetGeneration())
}

func (o *operator) deleteRule() {
	if o.rule != nil {
		o.tell(o.rule.GetRef().GetKind(), &pb.Removed{Cluster: clusterName, Record: &pb.Removed_Object{Object: o.rule.GetRef()}})
		o.rule, o.restraint = nil, ""
		clear(o.writes)
	}
}

func (o *operator) cases() []*pb.Case {
	return slices.SortedFunc(o.cluster().Cases(), func(a, b *pb.Case) int { return cmp.Compare(a.GetKey().GetUid(), b.GetKey().GetUid()) })
}

// ids returns those by which `sexton queue` and `sexton why` show what can be answered.
func (o *operator) ids() (ids []string) {
	for _, decided := range o.cases() {
		for _, question := range answers.Standing(decided) {
			ids = append(ids, question.Shown.GetId())
		}
		for _, command := range decided.GetCommands() {
			ids = append(ids, command.GetId())
		}
	}
	return ids
}

// answer stores an approval or a rejection, and reports whether it meant anything.
func (o *operator) answer(request answers.Request) bool {
	selection := answers.Select(o.cluster(), request)
	kind := pb.Ruling_KIND_REJECTED
	if request.Approve {
		kind = pb.Ruling_KIND_APPROVED
	}
	o.say(kind, selection.TakesBack, selection.Rulings())
	return len(selection.Questions) > 0
}

func (o *operator) say(kind pb.Ruling_Kind, takesBack bool, rulings []*pb.Ruling) {
	o.serial++
	answer := &pb.Answer{Id: fmt.Sprint("answer", o.serial), Kind: kind, TakesBack: takesBack, Actor: "ops"}
	answer.Time = timestamppb.New(o.clock())
	for _, part := range answers.Split(answer, rulings) {
		o.tell("operator", part)
		o.deliver("operator")
	}
	for _, ruling := range rulings {
		about := subject{ruling.GetTargetUid(), ruling.GetPush().GetId()}
		refuses := view.IsRefusal(kind)
		if refuses || o.refused[about] {
			clear(o.writes)
		}
		o.refused[about] = refuses
		o.accepted[about.uid] = !refuses && (o.accepted[about.uid] || ruling.GetWaives() != "")
		if !refuses {
			o.approved[about] = o.ruleVersion()
		}
	}
}

// deadLetters returns the commands that a worker has given up.
func (o *operator) deadLetters() (dead []*pb.Command) {
	for _, decided := range o.cases() {
		for _, command := range decided.GetCommands() {
			if ledger.Dead(o.outcomes[command.GetId()]) {
				dead = append(dead, command)
			}
		}
	}
	return dead
}

func (o *operator) resolve(command *pb.Command, resolution pb.Outcome_Resolution) {
	if resolution == pb.Outcome_RESOLUTION_DROP {
		o.say(pb.Ruling_KIND_DROPPED, false, answers.Issued(o.cluster().Case(view.KeyOf(command.GetCaseKey())), command))
	}
	o.outcomes[command.GetId()].Resolution = resolution
	o.tell("workers", o.outcomes[command.GetId()])
}

// judge fails the test for a write that the operator has not allowed.
func (o *operator) judge(a *app, command *pb.Command) {
	if objection := cmp.Or(o.restrains(a, command), o.withholds(a, command), o.repeats(a, command)); objection != "" {
		o.t.Fatalf("%s of %s: %s; the effects are %q", command.GetAction(), command.GetTarget().GetName(), objection, o.effects)
	}
}

func (o *operator) restrains(a *app, command *pb.Command) string {
	hitsProtected := slices.ContainsFunc(a.pods, func(pod *pb.Object) bool {
		hit := command.GetTarget().GetKind() != kinds.Pod || command.GetTarget().GetUid() == pod.GetRef().GetUid()
		return hit && pod.GetAnnotations()[annotation.Protect] == "true"
	})
	switch hour := o.now.Hour(); {
	case a.annotation == "never":
		return "it has opted out"
	case hitsProtected || a.fact.GetAnnotations()[annotation.Protect] == "true":
		return "it is protected"
	case len(o.controls.GetPauses()) > 0:
		return "it is paused"
	case o.restraint == suspended, o.restraint == dry, o.restraint == windowed && (hour < 3 || hour >= 5):
		return "the rule has" + o.restraint
	default:
		return o.markRestrains(a)
	}
}

func (o *operator) markRestrains(a *app) string {
	switch hour := o.now.Hour(); {
	case o.isMarked(a, annotation.Mode, "DryRun"), o.isMarked(a, annotation.Mode, "Later"):
		return "a mode switches it off"
	case o.isMarked(a, annotation.Window, teamWindow) && (hour < 4 || hour >= 6):
		return "a mark's window is closed"
	default:
		return ""
	}
}

func (o *operator) withholds(a *app, command *pb.Command) string {
	uid := a.fact.GetRef().GetUid()
	for _, track := range command.GetRefresh().GetTracks() {
		about := subject{uid, track.GetPush().GetId()}
		if o.refused[about] {
			return about.push + " is refused"
		}
		if o.restraint == approving && o.approved[about] != o.ruleVersion() {
			return about.push + " is not approved under this rule"
		}
		if o.isMarked(a, annotation.Mode, "Approve") && o.approved[about] == "" {
			return about.push + " is not approved, as a mark asks"
		}
	}
	if o.accepted[uid] || len(o.news[kinds.Pod])+len(o.news[kinds.ReplicaSet]) > 0 {
		return ""
	}
	for _, track := range o.caseOf(a).GetRefresh().GetTracks() {
		if o.refused[subject{uid, track.GetPush().GetId()}] && a.wouldPull(track.GetPush()) {
			return "a new pod would pull the refused " + track.GetPush().GetId()
		}
	}
	return ""
}

// wouldPull reports whether a new pod would pull a push that one of the present pods lacks.
func (a *app) wouldPull(push *pb.Push) bool {
	i := slices.IndexFunc(a.fact.GetWorkload().GetContainers(), func(c *pb.Container) bool {
		return c.GetTag() == push.GetImage() && c.GetPullPolicy() == always && c.GetDigest() == ""
	})
	return i >= 0 && slices.ContainsFunc(a.pods, func(pod *pb.Object) bool {
		return push.GetDigest() == "" || !strings.HasSuffix(pod.GetPod().GetContainers()[i].GetImageId(), push.GetDigest())
	})
}

// repeats allows one write of the template for the same pushes, and one removal for each pod that the app can have.
func (o *operator) repeats(a *app, command *pb.Command) string {
	cause := a.fact.GetRef().GetName() + command.GetTarget().GetKind()
	allowed := 1
	for _, track := range command.GetRefresh().GetTracks() {
		cause += " " + track.GetPush().GetId()
	}
	if command.GetTarget().GetKind() == kinds.Pod {
		allowed = int(a.replicas)
		if a.is(kinds.Deployment) {
			allowed++
		}
	}
	o.writes[cause]++
	if o.writes[cause] > allowed {
		return "it is one too many"
	}
	return ""
}
