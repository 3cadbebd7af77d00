package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// namespaceFlags choose the namespace of an object as kubectl does, for a command that only talks to the gateway.
type namespaceFlags struct {
	flags                          *pflag.FlagSet
	namespace, kubeconfig, context string
}

func namespaceVars(flags *pflag.FlagSet) *namespaceFlags {
	n := &namespaceFlags{flags: flags}
	flags.StringVarP(&n.namespace, "namespace", "n", "",
		"the object's namespace (default: that of the kubeconfig's context, as in kubectl)")
	flags.StringVar(&n.kubeconfig, "kubeconfig", "", "as in kubectl, but only for the default namespace")
	flags.StringVar(&n.context, "context", "", "as in kubectl, but only for the default namespace; --cluster chooses the cluster")
	return n
}

// resolve reads the kubeconfig only if no namespace is given, and never contacts its cluster.
func (n *namespaceFlags) resolve() (string, error) {
	if n.flags.Changed("namespace") {
		return n.namespace, nil
	}
	sources := clientcmd.NewDefaultClientConfigLoadingRules()
	sources.ExplicitPath = n.kubeconfig
	sources.MigrationRules = nil // A migration would write to the user's home.
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(sources, &clientcmd.ConfigOverrides{CurrentContext: n.context})
	config, err := loader.RawConfig()
	if err != nil {
		return "", fmt.Errorf("name the namespace with -n, since the kubeconfig cannot be read: %w", err)
	}
	name := cmp.Or(n.context, config.CurrentContext)
	chosen := config.Contexts[name]
	if chosen == nil && name != "" {
		return "", fmt.Errorf("name the namespace with -n, since the kubeconfig has no context %q", name)
	}
	if chosen != nil && chosen.Namespace != "" {
		return chosen.Namespace, nil
	}
	// Inside a pod, this returns the pod's namespace. An error is about the cluster or the credentials, and neither is needed.
	namespace, _, _ := loader.Namespace()
	return cmp.Or(namespace, "default"), nil
}

// explain says which namespace was taken for an object, if the user named none.
func (n *namespaceFlags) explain(p *printer, object *pb.Ref) {
	if !n.flags.Changed("namespace") && object.GetNamespace() != "" {
		p.line("With no -n, the namespace is %s, as in kubectl.", object.GetNamespace())
	}
}
