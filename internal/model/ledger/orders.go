package ledger

import (
	"cmp"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A stored command has an order, and a stored case a memory, in one of several forms. These functions read what several
// parts of Sexton need from any form.

// OwnerOf returns the owner that a command gives its target or takes from it, or nil.
func OwnerOf(command *pb.Command) *pb.Ref { return command.GetAdoption().GetOwner() }

// OnlyLooks reports whether a command, which may be nil, has its worker search for mentions and change nothing.
func OnlyLooks(command *pb.Command) bool { return command.GetRemoval().GetRecheck() != nil }

// WaivedBy returns the objections that a command was approved in spite of, with spaces between them.
func WaivedBy(command *pb.Command) string {
	return cmp.Or(command.GetRemoval().GetWaives(), command.GetFinalizer().GetWaives())
}

// actionOf returns the action that a case's standings are about. That follows from the stored form of the case's memory.
// A case that has none, such as one that was set aside at its first decision, is only about being decided.
func actionOf(decided *pb.Case) string {
	switch memory := decided.GetProgress().(type) {
	case *pb.Case_Refresh:
		return Refresh
	case *pb.Case_Errand:
		return cmp.Or(memory.Errand.GetAction(), Decide)
	default:
		return Decide
	}
}
