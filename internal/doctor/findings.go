package doctor

import (
	"fmt"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The results of a check. Only a problem keeps Sexton from doing what it was asked to.
const (
	OK      = "ok"
	Warning = "warning"
	Problem = "problem"
)

// report gathers the findings of one check.
type report struct {
	check, cluster string
	findings       []*pb.Finding
}

// add adds a finding about the report's cluster, and returns it.
func (r *report) add(result, subject, format string, args ...any) *pb.Finding {
	return r.addIn(r.cluster, result, subject, format, args...)
}

// addIn is add for a report that is about several clusters.
func (r *report) addIn(cluster, result, subject, format string, args ...any) *pb.Finding {
	finding := &pb.Finding{Check: r.check, Cluster: cluster, Subject: subject, Result: result, Message: fmt.Sprintf(format, args...)}
	r.findings = append(r.findings, finding)
	return finding
}

// orOK returns the findings, or else that all is well.
func (r *report) orOK(subject, format string, args ...any) []*pb.Finding {
	if len(r.findings) == 0 {
		r.add(OK, subject, format, args...)
	}
	return r.findings
}
