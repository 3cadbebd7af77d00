// Command sexton runs Sexton's services, and is their command line.
//
// It is wiring only. The table of services says which services there are, and wiring.go says how each is put together.
package main

import (
	"os"

	"github.com/spf13/cobra"
	_ "golang.org/x/crypto/x509roots/fallback" // The image has no file of CAs.

	"github.com/sexton-dev/sexton/internal/cli"
	"github.com/sexton-dev/sexton/internal/model/services"
)

// natsService is the name under which the embedded bus is run, logged and measured. It is not in the table of services,
// since it is what they connect to.
const natsService = "nats"

func main() {
	os.Exit(cli.Main(runCommand(), serveCommand()))
}

func runCommand() *cobra.Command {
	// The services that all clusters share start first, since the others wait for the planner to create their queues.
	s := &settings{name: "run", hasBus: true}
	for _, service := range services.All {
		if !service.IsPerCluster() {
			s.services = append(s.services, service)
		}
	}
	for _, service := range services.All {
		if service.IsPerCluster() {
			s.services = append(s.services, service)
		}
	}
	return command(s, "Run every service in one process, on an embedded bus unless --nats is given")
}

func serveCommand() *cobra.Command {
	var commands []*cobra.Command
	for _, service := range services.All {
		commands = append(commands, command(&settings{name: service.Name, services: []services.Service{service}}, service.Summary))
	}
	commands = append(commands, command(&settings{name: natsService, hasBus: true}, "Run the embedded bus on its own"))
	return cli.Group("serve SERVICE", "Run one service", commands...)
}

func command(s *settings, summary string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   s.name,
		Short: summary,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := s.check(); err != nil {
				return err
			}
			return s.serve(cmd.Context())
		},
	}
	s.defineFlags(cmd.Flags())
	return cmd
}
