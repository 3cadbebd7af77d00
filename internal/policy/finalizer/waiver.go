package finalizer

import (
	"strings"

	"github.com/sexton-dev/sexton/internal/policy"
	"github.com/sexton-dev/sexton/internal/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// waiverPrefix marks the item of an order's Former that names an objection. No rule's KIND/NAME begins so.
const waiverPrefix = "waives "

// waive has an order name the objection that an operator has approved its case in spite of, if there is one.
func waive(cluster *view.Cluster, decided *pb.Case, order *pb.FinalizerOrder) {
	for _, ticket := range decided.GetTickets() {
		if objection := policy.Approval(cluster, ticket).GetWaives(); objection != "" {
			order.Former = append(order.Former, waiverPrefix+objection)
		}
	}
}

// Waives returns the objection that an operator has overridden, or "".
func Waives(order *pb.FinalizerOrder) string {
	for _, item := range order.GetFormer() {
		if objection, isWaiver := strings.CutPrefix(item, waiverPrefix); isWaiver {
			return objection
		}
	}
	return ""
}
