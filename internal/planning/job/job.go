// Package job says what a job consists of. Each job fills in one Definition, and the table in package jobs lists them.
//
// The rest of Sexton knows the jobs only through that table, so it names none of them. It does know the
// actions, and the few stored forms of orders and of a case's memory, which jobs share.
//
// A function that may be nil says
// so. Table.Check finds any other that is missing.
package job

import (
	"fmt"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Definition is one row of the table of jobs.
type Definition struct {
	// Name is stored in the keys of the job's cases, so it never changes.
	Name string
	// RuleKind is nil for a job that has no rules.
	RuleKind *rules.Kind
	Policy   policy.Policy
	// AboutWorkloads is set if a case of the job goes by the UID of a workload, and stands for that workload's pods too.
	// The view then offers the case to other jobs, whose evictions wait for its commands and respect the pushes that it
	// holds back.
	AboutWorkloads bool

	Explanation Explanation
	Simulation  Simulation
	Diagnosis   Diagnosis
	Work        Work
}

// Explanation is the job's part in `sexton why`, besides the standings of its cases.
type Explanation struct {
	// PassedOver says why a rule has no case about an object, and which action it would otherwise be about. The verdict
	// is nil if the rule is not about such objects. A job that is AboutWorkloads has Outlook in its place.
	PassedOver func(cluster *view.Cluster, rule *rules.Common, object *pb.Object) (action string, verdict *ledger.Verdict)
	// Outlook says what the job would do to a workload when it next has a cause.
	Outlook func(cluster *view.Cluster, workloadUID string) []*pb.Entry
	// Progress tells `sexton notify --wait` how each workload that uses an image stands with a push of it. It may be nil.
	Progress func(cluster *view.Cluster, push *pb.Push) []*pb.WorkloadProgress
	// Readiness tells `sexton wait` how each workload that uses an image's repository stands with that image. It leaves out
	// the namespaces that are not wanted. It may be nil.
	Readiness func(cluster *view.Cluster, image imagename.Name, isWanted func(namespace string) bool) []*pb.WorkloadProgress
	// Roles says in whole sentences what else an object is to the job, such as an owner or a source. It may be nil.
	Roles func(cluster *view.Cluster, object *pb.Object) []string
	// RolesOfUnseen is Roles for an object whose kind is not watched. It may be nil.
	RolesOfUnseen func(cluster *view.Cluster, ref *pb.Ref) []string
	// RemovesFinalizer reports whether the job will take a finalizer off an object. It may be nil.
	RemovesFinalizer func(cluster *view.Cluster, object *pb.Object, finalizer string) bool
}

// Simulation is the job's part in `sexton plan` and `sexton backtest`. A job that has no Actions needs none.
type Simulation struct {
	// Intended returns the writes that a case has yet to make, if nothing holds them back.
	Intended func(cluster *view.Cluster, decided *pb.Case) []*pb.Entry
	// Effect returns what comes of one of a case's commands if it succeeds.
	Effect func(decided *pb.Case, command *pb.Command) (Effect, error)
	// Caveats says what a reader of a plan should know about a case besides its actions. It may be nil.
	Caveats func(decided *pb.Case) []string
	// LiftLimits takes out of a rule's spec any limit that is only about real writes. It may be nil.
	LiftLimits func(spec map[string]any)
}

// Effect is what a command changes. It has either Case or Edit.
type Effect struct {
	// Case is the command's case as it is once all of its work is done.
	Case *pb.Case
	// Edit changes a fact of the target, and reports whether the target still exists.
	Edit func(fact *pb.Object) (exists bool)
	// DelaysDeletion is set if the target could no longer go without the job's consent, as after adding a finalizer.
	DelaysDeletion bool
}

// Diagnosis is the job's part in `sexton doctor`.
type Diagnosis struct {
	// Rights adds what the services need for the job's rules. The core adds what the watcher needs to follow their Needs.
	Rights func(needs *rights.Needs)
	// Survey is shown each of the job's stored cases before Rights and Warnings are called. It may be nil.
	Survey func(cluster *rights.Cluster, decided *pb.Case)
	// Warnings returns what else an operator should hear of. It may be nil.
	Warnings func(cluster *rights.Cluster) []Warning
}

// Warning is a finding of `sexton doctor` that stops nothing.
type Warning struct {
	// Service is the one among whose findings it is listed.
	Service string
	// Check, Subject and Message are the columns of the doctor's output.
	Check, Subject, Message string
}

// Work is what the workers and the gate have to know about the job's commands.
type Work struct {
	// Actions lists the actions of those commands. The table of services says which worker carries out each.
	Actions []string
	// Presumable lists those of the actions whose first attempt may judge the target as its watcher last saw it, which
	// saves a read. That is safe only if the write is conditional on that version, and if facts have all that is judged.
	Presumable []string
	// OutsideWindows lists those of the actions that do not wait for a rule's window.
	OutsideWindows []string
	// PodControllers returns the UIDs of the direct owners of the pods that a command is about. Only a job that is
	// AboutWorkloads has it.
	PodControllers func(command *pb.Command) []string
	// Undo says how the job would take back the action of a ledger entry, or why it cannot. It returns neither for an entry that
	// is not its own. It may be nil, and is not for deletes, which come back from their copies.
	Undo func(cluster *view.Cluster, entry *pb.Entry) (*Undoing, *ledger.Verdict)
}

// Undoing is how an action is taken back.
type Undoing struct {
	// Request has the job do it, once it is stored in an answer of the kind REQUESTED.
	Request *pb.Ruling
	// Plan says what will be put back, as in "put back IMAGE@DIGEST in container NAME".
	Plan string
}

// UnknownAction is the error of Simulation.Effect for a command that is not one of its own.
func UnknownAction(command *pb.Command) error {
	return fmt.Errorf("the %s job has no action %q", command.GetCaseKey().GetJob(), command.GetAction())
}
