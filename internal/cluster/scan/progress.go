package scan

import (
	"fmt"
	"sync/atomic"
)

// Progress is how far a scan has come. It is safe for concurrent use.
type Progress struct {
	objects atomic.Int64
	stage   atomic.Pointer[string]
}

func (p *Progress) setStage(stage string) { p.stage.Store(&stage) }

// String says so in one line.
func (p *Progress) String() string {
	stage := p.stage.Load()
	if stage == nil {
		return "Scanning: waiting for the cluster"
	}
	return fmt.Sprintf("Scanning: %s, with %d objects read", *stage, p.objects.Load())
}
