package cli

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/sexton-dev/sexton/internal/model/namespaces"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// namespacesVar defines a -n that may be repeated, and takes names and globs.
func namespacesVar(flags *pflag.FlagSet, value *[]string, usage string) {
	flags.StringArrayVarP(value, "namespace", "n", nil, usage+" (a name or a glob; may be repeated)")
	// A variable that was set for another command must not narrow a pause or an answer unasked.
	flags.Lookup("namespace").Annotations = map[string][]string{notFromEnvironment: {}}
}

// checkedNamespaces returns what -n gave, once it is known to be well formed and the gateway is known to obey it.
func (c *client) checkedNamespaces(ctx context.Context, given []string) (namespaces.Set, error) {
	if len(given) == 0 {
		return nil, nil
	}
	set, err := namespaces.Parse(given)
	if err != nil {
		return nil, Usagef("-n: %w", err)
	}
	return set, c.needTeams(ctx, "-n, and would act on every namespace")
}

// needTeams fails for a gateway from before teams, which would ignore a flag that narrows a request. lack names the flag.
func (c *client) needTeams(ctx context.Context, lack string) error {
	me, err := c.api.Whoami(ctx, &pb.WhoamiRequest{})
	if err != nil {
		return err
	}
	if !me.GetKnowsNamespaces() {
		return fmt.Errorf("the gateway at %s is too old for %s; upgrade it first", c.server, lack)
	}
	return nil
}
