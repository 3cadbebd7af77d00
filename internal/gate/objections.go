package gate

import (
	"context"

	"github.com/sexton-dev/sexton/internal/live"
	"github.com/sexton-dev/sexton/internal/policy"
)

// Objection looks for what only live reads can show against deleting the command's target, and returns nil if there is
// nothing. An objection with the result held is one that an operator can override.
func (p *Pass) Objection(_ context.Context, _ *live.Object) (*policy.Objection, error) {
	return nil, nil
}
