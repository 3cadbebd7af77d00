package refresh

import (
	"cmp"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// chooseMethod returns the method by which a cause can reach a workload's pods, or noMethod and why there is none.
func chooseMethod(w *Workload, u *use, cause *pb.Push) (chosen *method, skip *ledger.Verdict) {
	if skip = w.optIn().whyLeftAlone(u); skip != nil {
		return noMethod, skip
	}
	chosen, skip = methodChoice{w, u, cause}.forKind()
	if skip == nil && chosen.writesTemplate {
		// The controller would replace every pod, so one that is protected stops the write.
		skip = policy.Protected(w.Pods...)
	}
	if skip != nil {
		return noMethod, skip
	}
	return chosen, nil
}

// anyDigest stands in for the digest of a push that has none yet.
const anyDigest = "any"

// wouldPin reports whether a push gets a pin, or would if it had a digest.
func wouldPin(w *Workload, u *use, push *pb.Push) bool {
	chosen, _ := chooseMethod(w, u, &pb.Push{Digest: cmp.Or(push.GetDigest(), anyDigest), Local: push.GetLocal()})
	return chosen.pinsDigest
}

// methodChoice turns a use's strategy into a method. Where its functions return a verdict, the method does not work.
type methodChoice struct {
	w     *Workload
	use   *use
	cause *pb.Push
}

func (c methodChoice) byStrategy() (*method, *ledger.Verdict) {
	strategy := c.use.strategy
	switch {
	case c.cause.GetRollback() != nil:
		return byRollback, c.whyNoRollback()
	case c.use.useKind == ofVersions:
		return bySetImage, c.whyNoMove()
	case c.use.isPinned() && !c.dropsRollbacksPin():
		return byPin, c.whyNotMovePin()
	case strategy == Evict:
		return byEvict, nil
	case strategy == Delete:
		return byDelete, nil
	case strategy == Pin && c.use.canPin:
		return byPin, c.whyNoPin()
	case strategy == Pin || strategy == Rollout:
		return byRollout, c.whyNoRollout()
	default:
		// The strategy is Auto, or the use has none because it is not opted in or is between pods.
		return c.auto()
	}
}

// auto pins if that disturbs nobody, or if a new pod could run the node's old copy of the image. Otherwise it restarts the pods.
func (c methodChoice) auto() (*method, *ledger.Verdict) {
	if c.use.atAdmission && c.whyNoAutoPin() == nil {
		return byPin, nil
	}
	containers := c.use.containers()
	if !c.cause.GetLocal() && slices.ContainsFunc(containers, mayKeepOld) {
		// If admission resolves the tag, a restart will do. A pin is surer, though, since admission may use a cache.
		whyNot := c.whyNoAutoPin()
		if whyNot == nil || slices.ContainsFunc(containers, func(container *pb.Container) bool { return !resolvesTag(container) }) {
			return byPin, whyNot
		}
	}
	if c.w.rollsByItself() {
		return byRollout, nil
	}
	return byEvict, nil
}

func (c methodChoice) whyNoRollout() *ledger.Verdict {
	if c.w.rollsByItself() {
		return nil
	}
	return ledger.Say(ledger.Skipped, ledger.StrategyNotApplicable, "a change of template would not restart these pods; use Evict")
}

// dropsRollbacksPin reports whether a restart takes the pin off that a rollback has left. A sender that tells no digests could
// otherwise never get its fix through.
func (c methodChoice) dropsRollbacksPin() bool {
	restarts := (c.use.strategy == Auto || c.use.strategy == Rollout) && c.w.rollsByItself()
	pullsIt := c.cause.GetDigest() == "" && !c.cause.GetLocal() && !slices.ContainsFunc(c.use.containers(), mayKeepOld)
	return restarts && pullsIt && len(c.w.rollbacks().Builds) > 0
}

// whyNotMovePin is for a template that Sexton has pinned. Only another pin helps there, since a restart would bring back
// the pinned digest.
func (c methodChoice) whyNotMovePin() *ledger.Verdict {
	switch strategy := c.use.strategy; {
	case strategy == Evict || strategy == Delete:
		return ledger.Say(ledger.Skipped, ledger.PinnedBySexton,
			"the template is pinned, and %s changes no spec; run `sexton unpin`", strategy)
	case c.cause.GetLocal():
		return ledger.Say(ledger.Skipped, ledger.PinnedBySexton,
			"the template is pinned, and a local push is never pinned; run `sexton unpin`")
	case strategy == Auto:
		return c.whyNoAutoPin()
	default:
		return c.whyNoPin()
	}
}

func (c methodChoice) whyNoPin() *ledger.Verdict {
	// Whoever asks for a pin at admission by name is taken to load the digest onto the nodes.
	isPreloaded := c.use.atAdmission && c.use.strategy == Pin
	switch {
	case !c.w.hasWritableTemplate():
		return ledger.Say(ledger.Skipped, ledger.StrategyNotApplicable, "only a %s can be pinned", kinds.Workloads.Rollable().Names())
	case len(c.use.template) == 0:
		return ledger.Say(ledger.Skipped, ledger.StrategyNotApplicable, "the pod template does not name this image")
	case c.cause.GetLocal():
		return ledger.Say(ledger.Skipped, ledger.StrategyNotApplicable, "a local push is never pinned")
	case c.cause.GetDigest() == "":
		return ledger.Say(ledger.Skipped, ledger.DigestUnknown, "the push has no digest to pin")
	case slices.ContainsFunc(c.use.containers(), neverPulls) && !isPreloaded:
		return ledger.Say(ledger.Skipped, ledger.PullPolicyKeepsOldImage, "with pull policy Never the node cannot fetch a pinned digest")
	default:
		return nil
	}
}

func mayKeepOld(container *pb.Container) bool { return container.GetPullPolicy() != pullAlways }

func neverPulls(container *pb.Container) bool { return container.GetPullPolicy() == pullNever }

// whyNoAutoPin also refuses to fight a GitOps tool, which only the explicit strategy Pin may do.
func (c methodChoice) whyNoAutoPin() *ledger.Verdict {
	if why := c.whyNoPin(); why != nil {
		return ledger.Say(ledger.Skipped, ledger.PullPolicyKeepsOldImage, "a restart would run the old image again, and %s", why.Message)
	}
	if tool := c.w.Object.GetGitops(); tool != "" && !c.use.atAdmission {
		return ledger.Say(ledger.Skipped, ledger.GitOpsManaged,
			"%s would revert a pin in the template; pin at admission (see `sexton admission`), or set imagePullPolicy: Always", tool)
	}
	return nil
}

// containers returns the newest pod's containers, or else the template's. Admission may have changed the pull policy.
func (u *use) containers() []*pb.Container {
	if len(u.pods) == 0 {
		return u.template
	}
	return u.pods[len(u.pods)-1].containers
}

// isPinned reports whether a new pod would get a digest that Sexton has pinned, from the template or at admission.
func (u *use) isPinned() bool {
	return u.templatePin() != "" || u.atAdmission && slices.ContainsFunc(u.template, hasAdmissionPin)
}

// isPinnedTo reports whether the template has either kind of pin to this digest wherever it names the tag.
func (u *use) isPinnedTo(digest string) bool {
	return !slices.ContainsFunc(u.template, func(c *pb.Container) bool { return cmp.Or(c.GetDigest(), c.GetAdmissionDigest()) != digest })
}
