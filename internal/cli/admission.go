package cli

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/deploy"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
)

var errNoAdmissionPolicies = errors.New("this cluster does not serve MutatingAdmissionPolicy, which is stable in Kubernetes 1.36; " +
	"1.34 and 1.35 have it with the API server's flags --feature-gates MutatingAdmissionPolicy=true " +
	"--runtime-config admissionregistration.k8s.io/v1beta1=true; without it, Sexton pins in the template")

func admissionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "admission",
		Short: "Print the admission policy under which pins change no image in a template",
		Long: "Print a MutatingAdmissionPolicy and its binding, at the version that the cluster serves.\n\n" +
			"Where it is in force, a pin is only an annotation on the pod template, " +
			"and the API server adds the digest to each new pod. Helm, Argo CD and Flux then see no drift. " +
			"The restarter checks the policy with a dry run, so it needs the right to create pods.",
		Example: "  sexton admission | kubectl apply -f -",
		Args:    cobra.NoArgs,
	}
	options := kube.Options{Patient: true}
	addKubeconfigFlags(cmd, &options)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := kube.Connect(options)
		if err != nil {
			return err
		}
		served, err := cluster.Resolve(cmd.Context(), kinds.AdmissionPolicy)
		if kube.IsNotServed(err) {
			return errNoAdmissionPolicies
		}
		if err != nil {
			return err
		}
		_, err = io.WriteString(cmd.OutOrStdout(), deploy.Admission(served.Kind.APIVersion))
		return err
	}
	return cmd
}
