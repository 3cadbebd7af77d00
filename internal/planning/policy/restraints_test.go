package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestSeveralWindowsMustBeOpenTogether(t *testing.T) {
	for crons, want := range map[string]string{
		"0 12 * * *":            "<nil>",
		"0 * * * *;0 3 * * MON": "opens at 2027-01-04T03:00:00Z",
		"0 3 * * *;0 12 * * *":  "not open together",
	} {
		var under []*rules.Common
		for cron := range strings.SplitSeq(crons, ";") {
			spec := `{"window": {"cron": "` + cron + `", "duration": "10m"}}`
			rule := refresh.Compile(&pb.Object{Detail: &pb.Object_Rule{Rule: &pb.Rule{SpecJson: spec}}})
			under = append(under, &rule.Common)
		}
		surroundings := policy.Surroundings{Now: time.Date(2027, 1, 1, 12, 5, 0, 0, time.UTC)}
		if got := fmt.Sprint(surroundings.Hold(under)); !strings.Contains(got, want) {
			t.Errorf("%s: %s", crons, got)
		}
	}
}
