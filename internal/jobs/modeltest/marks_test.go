package modeltest_test

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// laterWindow is open in the second and third of every five minutes, and so shares one minute with a rule's window.
	laterWindow = "1-59/5 * * * * 2m"
	mistake     = "soon"
)

// tighten sets or removes a mode or a window on the namespace, on the objects' owner or on one of them.
func tighten(m *model) {
	if m.silent || m.unlisted && !m.inHub || m.unwatched {
		return
	}
	holder := pick(m, m.holders()...)
	key, value := annotation.Mode, pick(m, "", "Approve", "Approve", "DryRun", "Enforce", mistake)
	if m.oneIn(3) {
		key, value = annotation.Window, pick(m, "", laterWindow, laterWindow, mistake)
	}
	m.t.Logf("%s is annotated %s=%s", ledger.Describe(holder.GetRef()), key, value)
	holder.Annotations[key] = value
	m.Put(holder)
}

// above returns what all of the objects inherit marks from.
func (m *model) above() []*pb.Object {
	if m.owner == nil {
		return []*pb.Object{m.namespace}
	}
	return []*pb.Object{m.namespace, m.owner}
}

func (m *model) holders() []*pb.Object {
	holders := m.above()
	for _, o := range m.live() {
		holders = append(holders, o.Object)
	}
	return holders
}

// loosen removes every mode and window.
func (m *model) loosen() {
	for _, holder := range m.holders() {
		if holder.Annotations[annotation.Mode]+holder.Annotations[annotation.Window] != "" && !m.unwatched {
			delete(holder.Annotations, annotation.Mode)
			delete(holder.Annotations, annotation.Window)
			m.Put(holder)
		}
	}
}

// isMarked reports whether a mark with a value binds a command. None keeps a finalizer on an owner whose inventory stays.
func (m *model) isMarked(command *pb.Command, r *rule, o *object, key, value string) bool {
	if command.GetAction() == ledger.Finalize && r.callFor(m, r, o).cause == "the inventory stays" {
		return false
	}
	return slices.ContainsFunc(append(m.above(), o.Object), func(holder *pb.Object) bool { return holder.Annotations[key] == value })
}

// markedRestraint says which mark keeps workers from carrying a command out at present, or returns "".
func (m *model) markedRestraint(command *pb.Command, r *rule, o *object) string {
	minute := m.ClusterTime().Minute() % 5
	switch {
	case m.isMarked(command, r, o, annotation.Mode, "DryRun"):
		return "a mark asks for a dry run"
	case m.isMarked(command, r, o, annotation.Mode, mistake):
		return "a mode cannot be read"
	case command.GetAction() == ledger.AddFinalizer || ledger.OnlyLooks(command):
		return ""
	case m.isMarked(command, r, o, annotation.Window, mistake):
		return "a window cannot be read"
	case m.isMarked(command, r, o, annotation.Window, laterWindow) && minute != 1 && minute != 2:
		return "a mark's window is closed"
	default:
		return ""
	}
}
