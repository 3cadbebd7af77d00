package pushes

// How a workload stands with a push, as `sexton notify --wait` counts it.
const (
	Ready   = "ready"
	Pending = "pending"
	Failed  = "failed"
	// Ignored is for what uses the image, but is no workload that anyone asked Sexton to refresh.
	Ignored = "ignored"
)
