package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show services, clusters and rules", Args: cobra.NoArgs}
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		status, err := c.api.Status(ctx, &pb.StatusRequest{Cluster: c.cluster})
		if err != nil {
			return err
		}
		c.object(status)
		c.printStatus(status)
		return nil
	})
}

func (p *printer) printStatus(status *pb.StatusResponse) {
	p.row("SERVICE", "CLUSTER", "STATE", "VERSION", "INSTANCE")
	for _, service := range status.GetServices() {
		state := service.GetState()
		if service.GetDryRun() {
			state += " (dry run)"
		}
		p.row(service.GetService(), service.GetCluster(), state, service.GetVersion(), service.GetId())
	}
	if len(status.GetClusters()) > 0 {
		p.line("")
		p.row("CLUSTER", "READY", "QUEUED", "LAG", "PROBLEM")
	}
	for _, cluster := range status.GetClusters() {
		lag := time.Duration(cluster.GetLagSeconds() * float64(time.Second)).Round(time.Second)
		p.row(cluster.GetName(), yesNo(cluster.GetReady()), fmt.Sprint(cluster.GetQueued()), lag.String(), cluster.GetProblem())
	}
	if len(status.GetRules()) > 0 {
		p.line("")
		p.row("RULE", "CLUSTER", "MODE", "READY", "MATCHED", "DONE", "WAITING", "HELD", "FAILED", "NOTE")
	}
	for _, rule := range status.GetRules() {
		p.row(ledger.RuleKey(rule.GetRule()), rule.GetCluster(), rule.GetMode(), yesNo(rule.GetProblem() == ""),
			fmt.Sprint(rule.GetMatched()), fmt.Sprint(rule.GetDone()), fmt.Sprint(rule.GetWaiting()),
			fmt.Sprint(rule.GetHeld()), fmt.Sprint(rule.GetFailed()), noteOf(rule))
	}
	for i, warning := range warnings(status) {
		if i == 0 {
			p.line("")
		}
		p.line("%s", warning)
	}
}

// noteOf says why a rule is not ready, or else all that keeps it from some of its work.
func noteOf(rule *pb.RuleReport) string {
	notes := slices.DeleteFunc([]string{rule.GetHeldMessage(), rule.GetNote()}, func(note string) bool { return note == "" })
	return cmp.Or(rule.GetProblem(), strings.Join(notes, "; and "))
}

// warnings lists what keeps work from being done.
func warnings(status *pb.StatusResponse) (all []string) {
	if !isRunning(status, services.Planner, "") {
		all = append(all, "No planner is running.")
	}
	if len(status.GetClusters()) == 0 {
		all = append(all, "No watcher has reported a cluster yet.")
	}
	for _, cluster := range status.GetClusters() {
		all = append(all, clusterWarnings(status, cluster)...)
	}
	for _, service := range status.GetServices() {
		if service.GetState() == bus.Refused {
			all = append(all, fmt.Sprintf("Watcher %s is refused: its API server is not the cluster that is known as %s.",
				service.GetId(), service.GetCluster()))
		}
	}
	for _, trouble := range status.GetTroubles() {
		all = append(all, describeTrouble(trouble))
	}
	for _, pause := range status.GetPauses() {
		all = append(all, policy.AnnouncePause(pause))
	}
	if n := status.GetDeadLetters(); n > 0 {
		all = append(all, plural(n, "dead letter")+"; see `sexton dead list`.")
	}
	return all
}

func clusterWarnings(status *pb.StatusResponse, cluster *pb.ClusterStatus) (all []string) {
	name := cluster.GetName()
	missing := slices.DeleteFunc(services.Workers(), func(worker string) bool { return isRunning(status, worker, name) })
	if len(missing) > 0 {
		all = append(all, fmt.Sprintf("Not running for cluster %s: %s.", name, strings.Join(missing, ", ")))
	}
	if unread := cluster.GetUnreadRules(); len(unread) > 0 {
		all = append(all, fmt.Sprintf("The watcher of cluster %s may not list these kinds, so they have no effect: %s.",
			name, strings.Join(unread, ", ")))
	}
	if cluster.GetPausedByAnnotation() {
		all = append(all, fmt.Sprintf("Paused: cluster %s, by the annotation on kube-system.", name))
	}
	return all
}

// isRunning reports whether a service has an instance. The cluster is empty for a service that serves them all.
func isRunning(status *pb.StatusResponse, service, cluster string) bool {
	return slices.ContainsFunc(status.GetServices(), func(instance *pb.Instance) bool {
		return instance.GetService() == service && instance.GetCluster() == cluster
	})
}

func describeTrouble(trouble *pb.Finding) string {
	label := "Warning"
	if trouble.GetResult() == doctor.Problem {
		label = "Problem"
	}
	if trouble.GetCluster() != "" {
		label += " in cluster " + trouble.GetCluster()
	}
	return label + ": " + trouble.GetMessage() + "."
}
