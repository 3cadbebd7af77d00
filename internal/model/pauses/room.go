package pauses

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// There are only so many clusters and rules, but no end of sets of namespaces. So the pauses for namespaces have a limited
// room, in bytes, wherever they are stored, and no team can take that from another. All other pauses need none.
const (
	// teamRoom is for one team's pauses. The largest pause fits.
	teamRoom = 8 << 10
	// totalRoom is for those of all teams together. Tokens without limits have as much again.
	totalRoom = 256 << 10
	// resumesRoom is for the lifted scopes that the controls remember, and mirrorRoom for the scopes in a rule's status.
	resumesRoom = 32 << 10
	mirrorRoom  = 16 << 10
)

// IsForNamespaces reports whether a pause holds back only what is in some namespaces.
func IsForNamespaces(pause *pb.Pause) bool { return len(pause.GetNamespaces()) > 0 }

// Team names the room of the tokens that have just these limits. It is "" for those that have none.
func Team(clusters []string, own namespaces.Set) string {
	if len(clusters) == 0 && own.IsAll() {
		return ""
	}
	return ledger.ID(strings.Join(slices.Sorted(slices.Values(clusters)), "\n"), own.String())
}

// CheckRoom says why the controls have no room for a further pause, or returns nil.
func CheckRoom(stored *pb.Controls, pause *pb.Pause) error {
	own, ofItsSort := 0, 0
	for _, other := range forNamespaces(append(slices.Clone(stored.GetPauses()), pause)) {
		if other.GetTeam() == pause.GetTeam() {
			own += proto.Size(other)
		}
		if (other.GetTeam() == "") == (pause.GetTeam() == "") {
			ofItsSort += proto.Size(other)
		}
	}
	switch {
	case !IsForNamespaces(pause):
		return nil
	case pause.GetTeam() != "" && own > teamRoom:
		return fmt.Errorf("nothing was paused: this token's pauses for namespaces may take %d KiB; lift some, or use a glob", teamRoom>>10)
	case ofItsSort > totalRoom:
		return fmt.Errorf("nothing was paused: the %d KiB for pauses for namespaces are full; lift some, or annotate the namespace",
			totalRoom>>10)
	default:
		return nil
	}
}

// InTurn orders pauses so that a list which is cut short has an equal share of each team's, the first of each first. Those that
// are not for namespaces come before all of them.
func InTurn(all []*pb.Pause) []*pb.Pause {
	taken := map[string]int{}
	upTo := map[*pb.Pause]int{}
	for _, pause := range forNamespaces(all) {
		taken[pause.GetTeam()] += proto.Size(pause)
		upTo[pause] = taken[pause.GetTeam()]
	}
	return slices.SortedStableFunc(slices.Values(all), func(a, b *pb.Pause) int { return cmp.Compare(upTo[a], upTo[b]) })
}

// Mirror divides the pauses that cover a rule for its status: those of the whole rule, and the scopes of those for namespaces.
func Mirror(covering []*pb.Pause) (whole, ofNamespaces []*pb.Pause) {
	for _, pause := range fitting(forNamespaces(covering), mirrorRoom) {
		ofNamespaces = append(ofNamespaces, Scope(pause))
	}
	whole = slices.DeleteFunc(slices.Clone(covering), func(pause *pb.Pause) bool { return IsHold(pause) || IsForNamespaces(pause) })
	return whole, ofNamespaces
}

// newestResumes returns the lifted scopes that there is room to remember. They are given and returned oldest first.
func newestResumes(all []*pb.Pause) []*pb.Pause {
	whole := slices.DeleteFunc(slices.Clone(all), IsForNamespaces)
	ofNamespaces := forNamespaces(all)
	slices.Reverse(ofNamespaces)
	ofNamespaces = fitting(ofNamespaces, resumesRoom)
	slices.Reverse(ofNamespaces)
	return append(whole[max(0, len(whole)-maxResumes):], ofNamespaces...)
}

// MayHaveForgotten reports whether the controls may have had no room to remember that a pause was lifted.
func MayHaveForgotten(stored *pb.Controls, pause *pb.Pause) bool {
	ofNamespaces := len(forNamespaces(stored.GetResumes()))
	if IsForNamespaces(pause) {
		return ofNamespaces > 0
	}
	return len(stored.GetResumes())-ofNamespaces >= maxResumes
}

// fitting returns those of some pauses that fit into a room in turn, in the order that they have.
func fitting(all []*pb.Pause, room int) []*pb.Pause {
	fits := map[*pb.Pause]bool{}
	for _, pause := range InTurn(all) {
		room -= proto.Size(pause)
		fits[pause] = room >= 0
	}
	return slices.DeleteFunc(slices.Clone(all), func(pause *pb.Pause) bool { return !fits[pause] })
}

func forNamespaces(all []*pb.Pause) []*pb.Pause {
	return slices.DeleteFunc(slices.Clone(all), func(pause *pb.Pause) bool { return !IsForNamespaces(pause) })
}
