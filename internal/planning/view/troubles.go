package view

import (
	"cmp"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// WithAdmissionProblems returns the cases that have an AdmissionProblem, sorted by workload.
func (d *decisions) WithAdmissionProblems() (cases []*pb.Case) {
	for decided := range d.troubled {
		if AdmissionProblem(decided) != "" {
			cases = append(cases, decided)
		}
	}
	slices.SortFunc(cases, func(a, b *pb.Case) int {
		return cmp.Compare(ledger.Describe(a.GetSubject()), ledger.Describe(b.GetSubject()))
	})
	return cases
}

func (d *decisions) indexTroubles(decided *pb.Case, present bool) {
	if present && (len(decided.GetFailingLookUps()) > 0 || AdmissionProblem(decided) != "") {
		d.troubled[decided] = struct{}{}
	} else {
		delete(d.troubled, decided)
	}
}
