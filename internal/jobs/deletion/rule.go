package deletion

import (
	"context"
	"time"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/usage"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Rule is a compiled rule of a job that deletes. It embeds rules.Deleting, and says which objects are to go. It may also
// be a policy.ReadinessCheck, a policy.AncestorCheck or a policy.ContentsCheck.
type Rule interface {
	rules.Braked
	// Assess says what the rule makes of an object, by the view. It is called only if the rule is ready, covers the
	// object's namespace, and does not leave the object out by its Targets or Labels. It returns nil for one that is fine.
	Assess(cluster *view.Cluster, object *pb.Object) *Assessment
	// Reassess is Assess for the deleter, which has just read a target that the rule does not leave out. Anything else
	// that the cause rests on has to be read now, after the target.
	// An error that is a *ledger.Verdict says why the delete waits or is skipped.
	Reassess(ctx context.Context, check Recheck, target *pb.Object) (*Assessment, error)
	// WhyKept tells `sexton why` the reason that the rule has no case about an object. It returns nil if the rule is not
	// about such objects.
	WhyKept(cluster *view.Cluster, object *pb.Object) *ledger.Verdict
}

// Searcher is a Rule that keeps an object if something mentions it. Only a live search shows that, so the deleter asks
// it before Reassess, and `plan` and `scan` ask it too.
type Searcher interface {
	// Search says where to look for mentions of a target, or reports that they do not count.
	Search(target *pb.Ref) (search usage.Search, counts bool)
	// ObjectTo says what a search has found against deleting a target, or returns nil. If the result of its verdict is
	// skipped, the object is kept. If it is held, an operator can override it.
	ObjectTo(target *pb.Ref, found usage.Mentions) *policy.Objection
}

// Recheck is what the deleter offers to Reassess.
type Recheck struct {
	// Order is what the planner decided.
	Order        *pb.RemovalOrder
	Surroundings policy.Surroundings
	Reader       Reader
	// IsMentioned reports whether a Searcher's search would keep another object than the target, or cannot tell.
	IsMentioned func(*pb.Ref) bool
}

// Reader makes the deleter's live reads. An object that does not exist is nil.
type Reader interface {
	// Read reads an object of the deleter's cluster, with some of its fields.
	Read(ctx context.Context, ref *pb.Ref, fields ...fieldpath.Field) (*pb.Object, error)
	// List lists the objects of a kind that have one of some fields, in a namespace or with "" in all.
	List(ctx context.Context, kind kinds.Kind, namespace string, fields ...fieldpath.Field) ([]*pb.Object, error)
	// LookUp has the watcher of a cluster, which may be another, read an object.
	LookUp(ctx context.Context, cluster string, query *pb.ObjectQuery) (*pb.Object, error)
	// Now returns the earlier of the deleter's time and the cluster's.
	Now() time.Time
}

// Assessment is what a job makes of an object that it might delete. Nil means that the object is fine, or is none of the
// job's business.
type Assessment struct {
	// Verdict's result says what follows:
	//   - done: the object is to be deleted, for this reason.
	//   - skipped: the object is kept, and that is worth reporting.
	//   - waiting: its cause cannot be seen at present. If the verdict is policy.Pending, the case stays as it is.
	*ledger.Verdict
	// Basis identifies the cause of a delete, in terms that a live read can confirm. Epoch changes whenever that cause
	// may have been interrupted. A change of either starts the grace again.
	Basis, Epoch string
	// LastBreak is when the watcher last saw the cause interrupted, if that is known. Unlike a change of Epoch, only a later
	// time starts the grace again, so a planner that knows of fewer breaks than its predecessor does not.
	LastBreak time.Time
	// NotBefore, if set, is a time before which the API server's records show that the grace cannot be over. The planner
	// goes by what it has seen. `sexton scan` has seen nothing, and goes by this.
	NotBefore time.Time
	// Spared is set if the object stays all the same, for its place among others.
	Spared *Spared
	// Doubt, if set, is why the delete needs an approval.
	Doubt *ledger.Verdict
	// Requested is set if an operator asked for the delete, which then has no grace.
	Requested bool
	// Forecast is set for a delete that has a date. Its grace, if the rule has one, begins then.
	Forecast *Forecast
}

// Spared says why an object that would go stays for now, and in which group it has its place.
type Spared struct {
	Why   *ledger.Verdict
	Group string
	// GraceRuns is unset if the object's grace begins only once it has lost its place.
	GraceRuns bool
}

// Forecast says when a delete is due, and from when on the object's standing is the warning.
type Forecast struct {
	Due, Announce time.Time
	Warning       *ledger.Verdict
}

// Keep returns the assessment of an object that is not to be deleted, for a reason that is worth reporting.
func Keep(why *ledger.Verdict) *Assessment { return &Assessment{Verdict: why} }

// CallsForDelete reports whether the assessment, which may be nil, calls for a delete.
func (a *Assessment) CallsForDelete() bool { return a != nil && a.Result == ledger.Done }

// cause identifies one unbroken cause of a delete.
func (a *Assessment) cause() string { return ledger.ID(a.Basis, a.Epoch) }
