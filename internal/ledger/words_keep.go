package ledger

// Check is the action of a report on an object's annotations and labels. It changes nothing.
const Check = "check"

// Reasons for which an object is kept because of its parent or its user.
const (
	Inherited = "Inherited"
	InUse     = "InUse"
)
