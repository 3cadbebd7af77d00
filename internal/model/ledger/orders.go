package ledger

import (
	"cmp"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A command has an order, whose form depends on its action. These functions read what several parts of Sexton need
// from any order.

// OwnerOf returns the owner that a command gives its target or takes from it, or nil.
func OwnerOf(command *pb.Command) *pb.Ref { return command.GetAdoption().GetOwner() }

// WaivedBy returns the objections that a command was approved in spite of, with spaces between them.
func WaivedBy(command *pb.Command) string {
	return cmp.Or(command.GetRemoval().GetWaives(), command.GetFinalizer().GetWaives())
}
