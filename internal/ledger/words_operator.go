package ledger

import pb "github.com/sexton-dev/sexton/proto/sexton/v1"

// Actions of operators that the command line reports to the gateway.
const (
	Notify          = "notify"
	Unpin           = "unpin"
	RemoveFinalizer = "removeFinalizer"
)

// MaxNote is how many characters an operator's reason may have.
const MaxNote = 500

// AskedByOperator reports whether an entry tells of what an operator did or asked for, such as a `sexton reap`.
func AskedByOperator(entry *pb.Entry) bool {
	return ByOperator(entry) || entry.GetReason() == Requested
}
