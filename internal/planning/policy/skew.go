package policy

import (
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// DescribeSkew says how far two clocks are apart. It rounds, since a Date header that is a second off would turn 2d into 47h.
func DescribeSkew(skew time.Duration) string {
	skew = skew.Abs()
	if skew > 10*time.Minute {
		skew = skew.Round(time.Minute)
	}
	return duration.HumanDuration(skew)
}
