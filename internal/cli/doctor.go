package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/doctor"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor", Short: "Find what is misconfigured, and print the RBAC that is missing", Args: cobra.NoArgs,
		Long: "Check NATS, the services, the CRDs and the rules. Each watcher and worker tries the rights that the rules need of it,\n" +
			"with its own credentials. The exit status is 1 if there is a problem; a warning leaves it 0.",
		Example: "  sexton doctor\n  sexton doctor --rbac | kubectl apply -f -",
	}
	rbacOnly := cmd.Flags().Bool("rbac", false, "print only the missing RBAC, of one cluster")
	optional := cmd.Flags().Bool("optional", false, "with --rbac, add the rights that are only warned of, such as those for undo")
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error {
		if *rbacOnly && c.json {
			return Usagef("--rbac prints YAML; leave out -o json")
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		response, err := c.api.Doctor(ctx, &pb.DoctorRequest{Cluster: c.cluster})
		if err != nil {
			return err
		}
		findings := response.GetFindings()
		if !*rbacOnly {
			return c.printFindings(findings)
		}
		if !*optional {
			findings = problemsIn(findings)
		}
		problems := problemsIn(findings)
		if len(clustersLackingRights(findings)) == 0 && len(problems) > 0 {
			return fmt.Errorf("no right is known to be missing, but there is a problem: %s", problems[0].GetMessage())
		}
		return c.printRBAC(findings)
	})
}

func problemsIn(findings []*pb.Finding) []*pb.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(finding *pb.Finding) bool { return finding.GetResult() != doctor.Problem })
}

func (p *printer) printFindings(findings []*pb.Finding) error {
	problems := problemsIn(findings)
	p.row("RESULT", "CHECK", "CLUSTER", "SUBJECT", "MESSAGE")
	for _, finding := range findings {
		p.object(finding)
		p.row(finding.GetResult(), finding.GetCheck(), finding.GetCluster(), finding.GetSubject(), finding.GetMessage())
	}
	for _, cluster := range clustersLackingRights(problems) {
		p.line("")
		p.line("# What cluster %s lacks. Grant it through the chart's values, or apply this there:", cluster)
		ofCluster := slices.DeleteFunc(slices.Clone(problems), func(finding *pb.Finding) bool { return finding.GetCluster() != cluster })
		if err := p.printRBAC(ofCluster); err != nil {
			return err
		}
	}
	if len(problems) > 0 {
		return errors.New("found " + plural(len(problems), "problem"))
	}
	return nil
}

// clustersLackingRights returns the clusters in which rights are missing.
func clustersLackingRights(findings []*pb.Finding) (clusters []string) {
	for _, finding := range findings {
		if len(finding.GetMissing()) > 0 && !slices.Contains(clusters, finding.GetCluster()) {
			clusters = append(clusters, finding.GetCluster())
		}
	}
	return clusters
}

func (p *printer) printRBAC(findings []*pb.Finding) error {
	if clusters := clustersLackingRights(findings); len(clusters) > 1 {
		return Usagef("rights are missing in %s; choose one with --cluster", strings.Join(clusters, " and "))
	}
	text, err := doctor.RBAC(findings)
	for line := range strings.Lines(text) {
		p.line("%s", strings.TrimSuffix(line, "\n"))
	}
	return err
}
