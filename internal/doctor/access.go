package doctor

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// JudgeAccess finds the rights that a service lacks. It takes what the service needs, and the results of asking it.
func JudgeAccess(of bus.User, needs []*pb.Right, answer *pb.AccessAnswer, err error) []*pb.Finding {
	r := report{check: "permissions", cluster: of.Cluster}
	switch required := slices.IndexFunc(needs, func(right *pb.Right) bool { return right.GetOnlyIf() == "" }); {
	case errors.Is(err, bus.ErrNotRunning) && required < 0:
		r.add(OK, of.Service, "it is not running, and nothing needs it yet")
	case errors.Is(err, bus.ErrNotRunning):
		r.add(Problem, of.Service, "it is not running, and is needed for %s", needs[required].GetNeededBy())
	case err != nil:
		r.add(Problem, of.Service, "its rights could not be checked: %v", err)
	}
	if unserved := answer.GetUnserved(); len(unserved) > 0 {
		r.add(Warning, of.Service, "not checked, since the cluster does not serve them: %s", strings.Join(unserved, ", "))
	}
	addMissing(&r, of.Service, answer)
	return r.orOK(of.Service, "%s has what it needs", answer.GetUser())
}

// addMissing adds one finding for each rule or purpose that a service lacks rights for. Optional rights are only warned of.
func addMissing(r *report, service string, answer *pb.AccessAnswer) {
	type purpose struct{ neededBy, onlyIf string }
	byPurpose := map[purpose]*pb.Finding{}
	for _, right := range answer.GetMissing() {
		key := purpose{right.GetNeededBy(), right.GetOnlyIf()}
		finding := byPurpose[key]
		if finding == nil {
			result, when := Problem, ""
			if key.onlyIf != "" {
				result, when = Warning, ", if "+key.onlyIf
			}
			finding = r.add(result, service, "for %s%s, it lacks: %s", key.neededBy, when, describe(right))
			finding.User = answer.GetUser()
			byPurpose[key] = finding
		} else if isListed := strings.Contains(finding.GetMessage()+";", " "+describe(right)+";"); !isListed {
			finding.Message += "; " + describe(right)
		}
		finding.Missing = append(finding.Missing, right)
	}
}

func groupOf(right *pb.Right) string { return kinds.Kind{APIVersion: right.GetApiVersion()}.Group() }

// describe spells a right as `kubectl auth can-i` takes it.
func describe(right *pb.Right) string {
	text := strings.Join(right.GetVerbs(), ", ") + " " + strings.TrimSuffix(right.GetResource()+"."+groupOf(right), ".")
	if part := cmp.Or(right.GetSubresource(), right.GetName()); part != "" {
		text += "/" + part
	}
	if len(right.GetNamespaces()) > 0 {
		text += " in " + strings.Join(right.GetNamespaces(), ", ")
	}
	return text
}
