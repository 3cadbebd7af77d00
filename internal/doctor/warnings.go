package doctor

import (
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// JudgeWarnings passes on what services warn of in their heartbeats, such as a second Sexton in a cluster.
func JudgeWarnings(instances []*pb.Instance) []*pb.Finding {
	r := report{check: "services"}
	for _, instance := range instances {
		r.cluster = instance.GetCluster()
		for _, warning := range instance.GetWarnings() {
			r.add(Warning, instance.GetService(), "%s", warning)
		}
	}
	return r.findings
}
