package doctor_test

import (
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/doctor"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestAnEventThatCannotMatchGetsAWarning(t *testing.T) {
	for event, wantEnd := range map[string]string{
		"*": "", "held": "", "Failed": "", "Expiring": "", "BrakeEngaged": "", "PollFailed": "",
		"Expirng":       "did you mean Expiring?",
		"Expireing":     "did you mean Expiring?",
		"Faild":         "did you mean failed?",
		"STALLED":       "did you mean Stalled?",
		"Rolledback":    "did you mean RolledBack?",
		"SomethingElse": "matches nothing",
	} {
		list := &pb.ListChannelsResponse{Channels: []*pb.Channel{{Name: "ops", Events: []string{event}}}}
		got := strings.Join(doctor.UnknownEvents(list), "\n")
		if (got == "") != (wantEnd == "") || !strings.HasSuffix(got, wantEnd) {
			t.Errorf("%s: got %q, want it to end in %q", event, got, wantEnd)
		}
	}
}
