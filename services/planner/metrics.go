package planner

import (
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var (
	activeGauge   = promauto.NewGauge(prometheus.GaugeOpts{Name: "sexton_planner_active", Help: "1 in the planner that is in charge."})
	issuedCounter = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "sexton_commands_issued_total", Help: "Commands that the planner has decided on.",
	}, []string{"cluster", "action"})
	deadLetters = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_dead_letters", Help: "Dead letters that await an answer.",
	}, []string{"cluster"})
	ruleHeld = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_rule_held", Help: "1 while a rule's Held condition is true.",
	}, []string{"cluster", "rule"})
	// This names no namespace, since anyone who reaches the port can read it.
	namespacesHeld = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_namespaces_held", Help: "Namespaces that a rule's brake by namespace holds.",
	}, []string{"cluster", "rule"})
	ruleReady = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_rule_ready", Help: "1 while a rule's Ready condition is true.",
	}, []string{"cluster", "rule"})
	clusterReady = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_cluster_ready",
		Help: "1 while a cluster's watcher is running, and follows its pods, workloads, namespaces and rules.",
	}, []string{"cluster"})
	oldestCommand = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_oldest_command_age_seconds",
		Help: "How long ago the oldest unfinished command was decided, apart from those that wait for an operator.",
	}, []string{"cluster"})
	storeHeld = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_store_held", Help: "1 while every write is held because the store is an old copy or damaged.",
	}, []string{"reason"})
	awaitingApproval = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_awaiting_approval", Help: "Actions that wait for an operator.",
	}, []string{"cluster", "rule"})
)

// gauges keeps the gauges in line with the view. The zero value is ready for use.
type gauges struct {
	// rules holds the reports that the series show, by cluster and then by the rule's UID.
	rules map[string]map[string]*pb.RuleReport
}

// has reports whether a cluster has series, which drop will then remove.
func (g *gauges) has(cluster string) bool { return g.rules[cluster] != nil }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// oldestCommandAge reads every case, so it is asked less often than measure runs.
func oldestCommandAge(cluster *view.Cluster, now time.Time) (oldest time.Duration) {
	for decided := range cluster.Cases() {
		for _, command := range decided.GetCommands() {
			outcome := cluster.Outcome(command.GetId())
			awaitsOperator := ledger.Dead(outcome) || ledger.AsksForApproval(outcome) // Other gauges count those.
			if !ledger.Final(outcome) && !awaitsOperator {
				oldest = max(oldest, now.Sub(command.GetDecided().AsTime()))
			}
		}
	}
	return oldest
}

func (g *gauges) measure(cluster *view.Cluster, watched bool) {
	clusterReady.WithLabelValues(cluster.Name).Set(oneIf(view.Problem(jobs.RuleKinds, cluster.State, watched) == ""))
	dead := 0
	for outcome := range cluster.Outcomes() {
		if ledger.Dead(outcome) {
			dead++
		}
	}
	deadLetters.WithLabelValues(cluster.Name).Set(float64(dead))

	if !g.has(cluster.Name) || !maps.Equal(g.rules[cluster.Name], cluster.Reports) {
		g.measureRules(cluster)
	}
}

func (g *gauges) measureRules(cluster *view.Cluster) {
	present := map[string]bool{}
	for _, report := range cluster.Reports {
		key := ledger.RuleKey(report.GetRule())
		present[key] = true
		ruleReady.WithLabelValues(cluster.Name, key).Set(oneIf(report.GetProblem() == ""))
		ruleHeld.WithLabelValues(cluster.Name, key).Set(oneIf(report.GetHeldReason() != ""))
		namespacesHeld.WithLabelValues(cluster.Name, key).Set(float64(report.GetHeldNamespaceCount()))
		awaitingApproval.WithLabelValues(cluster.Name, key).Set(float64(report.GetAwaitingApproval()))
	}
	for _, report := range g.rules[cluster.Name] {
		if key := ledger.RuleKey(report.GetRule()); !present[key] {
			ruleReady.DeleteLabelValues(cluster.Name, key)
			ruleHeld.DeleteLabelValues(cluster.Name, key)
			namespacesHeld.DeleteLabelValues(cluster.Name, key)
			awaitingApproval.DeleteLabelValues(cluster.Name, key)
		}
	}
	if g.rules == nil {
		g.rules = map[string]map[string]*pb.RuleReport{}
	}
	g.rules[cluster.Name] = maps.Clone(cluster.Reports)
}

func measureHolds(controls *pb.Controls) {
	for _, reason := range []string{ledger.StoreRestored, ledger.StoreDamaged} {
		storeHeld.WithLabelValues(reason).Set(oneIf(pauses.Find(controls.GetPauses(), &pb.Pause{Reason: reason}) != nil))
	}
}

func (g *gauges) drop(cluster string) {
	all := []*prometheus.GaugeVec{
		deadLetters, ruleReady, ruleHeld, namespacesHeld, awaitingApproval, clusterReady, oldestCommand, failingLookUps,
	}
	for _, gauge := range all {
		gauge.DeletePartialMatch(prometheus.Labels{"cluster": cluster})
	}
	delete(g.rules, cluster)
}

// reset drops every series, so that a planner that stands by reports nothing stale.
func (g *gauges) reset() {
	storeHeld.Reset()
	for cluster := range g.rules {
		g.drop(cluster)
	}
}
