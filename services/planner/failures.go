package planner

import (
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// These keep a heartbeat small, and what `status` prints short.
const (
	maxTroublesPerCluster = 5
	maxTroubles           = 100
)

var failingLookUps = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "sexton_lookups_failing", Help: "Images of workloads whose last look-up failed, by what it was for: poll or push.",
}, []string{"cluster", "purpose"})

// reportTroubles puts failing look-ups and pins, and a missing notifier, into the heartbeat. It also counts the look-ups.
func (l *loop) reportTroubles() {
	troubles := l.notifierTroubles()
	for _, cluster := range l.agenda.View.Clusters() {
		failing := cluster.FailingLookUps()
		polls := 0
		for _, one := range failing {
			if one.GetPoll() {
				polls++
			}
		}
		if l.gauges.has(cluster.Name) {
			failingLookUps.WithLabelValues(cluster.Name, "poll").Set(float64(polls))
			failingLookUps.WithLabelValues(cluster.Name, "push").Set(float64(len(failing) - polls))
		}
		troubles = slices.Concat(troubles, troublesOf(cluster.Name, failing), admissionTroubles(cluster))
	}
	l.state.SetTroubles(troubles[:min(len(troubles), maxTroubles)])
}

// troublesOf returns a finding for each of the first failures, and one for the rest. A push goes on without its look-up, so
// only a poll is a problem.
func troublesOf(cluster string, failing []view.FailingLookUp) (troubles []*pb.Finding) {
	for i, one := range failing {
		finding := &pb.Finding{Check: "registries", Cluster: cluster, Subject: one.GetImage(), Result: "warning"}
		if one.GetPoll() {
			finding.Result = "problem"
		}
		if i == maxTroublesPerCluster {
			finding.Subject = ""
			finding.Message = fmt.Sprintf("further look-ups that fail: %d; `sexton log` names their workloads", len(failing)-i)
			return append(troubles, finding)
		}
		finding.Message = one.Describe()
		troubles = append(troubles, finding)
	}
	return troubles
}

// admissionTroubles returns a finding for each of the first workloads whose pods may not get their digests, and one for the rest.
func admissionTroubles(cluster *view.Cluster) (troubles []*pb.Finding) {
	cases := cluster.WithAdmissionProblems()
	for i, decided := range cases {
		finding := &pb.Finding{Check: "admission", Cluster: cluster.Name, Result: "warning"}
		if i == maxTroublesPerCluster {
			finding.Message = fmt.Sprintf("further workloads that the admission policy fails: %d; `sexton log` has them, as %s",
				len(cases)-i, ledger.AdmissionNotInForce)
			return append(troubles, finding)
		}
		finding.Message = ledger.Describe(decided.GetSubject()) + ": " + view.AdmissionProblem(decided)
		troubles = append(troubles, finding)
	}
	return troubles
}
