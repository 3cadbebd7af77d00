package cli

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/bus"
)

var notInVariable = regexp.MustCompile(`[^A-Z0-9]`)

func natsUsersCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "nats-users CLUSTER...",
		Short: "Print the users and permissions for a NATS of your own",
		Args:  cobra.MinimumNArgs(1),
		Long: "Print a user for each service in each cluster, with the least permissions, to include in an account of nats-server's\n" +
			"configuration. Each password is a variable, which the server takes from that file or from its environment.",
		Example: "  sexton nats-users local eu-1 > sexton-users.conf",
		RunE: func(cmd *cobra.Command, clusters []string) error {
			if slices.Contains(clusters, "") {
				return Usagef("a cluster's name must not be empty")
			}
			users := bus.UsersFor(clusters...)
			if err := checkPasswordVariables(users); err != nil {
				return err
			}
			return printNATSUsers(newPrinter(cmd, ""), users)
		},
	}
}

// checkPasswordVariables refuses names of clusters that lead to the same variable, such as eu-1 and eu.1.
func checkPasswordVariables(users []bus.User) error {
	owners := map[string]bus.User{}
	for _, user := range users {
		variable := passwordVariable(user)
		if other, taken := owners[variable]; taken {
			return Usagef("%s and %s would share a password", other.Name(), user.Name())
		}
		owners[variable] = user
	}
	return nil
}

func printNATSUsers(p *printer, users []bus.User) error {
	p.line("users: [")
	for _, user := range users {
		may, err := user.Permissions(users)
		if err != nil {
			return err
		}
		p.line("  {user: %s, password: $%s, permissions: {", literal(user.Name()), passwordVariable(user))
		p.line("    publish: {allow: [%s], deny: [%s]}", literal(may.Publish...), literal(may.DenyPublish...))
		p.line("    subscribe: {allow: [%s]}", literal(may.Subscribe...))
		if may.Replies {
			p.line("    allow_responses: {max: %d, expires: %q}", bus.MaxReplies, bus.ReplyWindow)
		}
		p.line("  }}")
	}
	p.line("]")
	return p.flush()
}

func passwordVariable(user bus.User) string {
	return "PASSWORD_" + notInVariable.ReplaceAllString(strings.ToUpper(user.Name()), "_")
}

// literal quotes texts as nats-server reads them.
func literal(texts ...string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
	}
	return strings.Join(quoted, ", ")
}
