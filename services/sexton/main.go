// Command sexton runs Sexton's services, and is their command line.
package main

import (
	"os"

	"github.com/spf13/cobra"
	_ "golang.org/x/crypto/x509roots/fallback" // the image has no file of CAs

	"github.com/sexton-dev/sexton/internal/cli"
	"github.com/sexton-dev/sexton/internal/model/services"
)

// natsService is the embedded bus.
const natsService = "nats"

func main() {
	run := command("run", "Run every service in one process, on an embedded bus unless --nats is given",
		append([]string{natsService, services.Gateway, services.Planner, services.Watcher}, services.Workers()...)...)
	one := func(service, short string) *cobra.Command { return command(service, short, service) }
	serve := cli.Group("serve SERVICE", "Run one service",
		one(services.Gateway, "Take pushes, and serve the API"),
		one(services.Watcher, "Publish facts about clusters, and write rule status and Events"),
		one(services.Planner, "Decide what to do; also creates the streams"),
		one(services.Deleter, "Evict pods, and delete pods, anchors and old instances"),
		one(services.Restarter, "Roll and pin workloads"),
		one(services.Adopter, "Adopt and release children"),
		one(services.Finalizer, "Delete inventories, and add and remove finalizers"),
		one(natsService, "Run the embedded bus on its own"))
	os.Exit(cli.Main(run, serve))
}

func command(use, short string, services ...string) *cobra.Command {
	s := &settings{name: use, services: services}
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		if err := s.check(); err != nil {
			return err
		}
		return s.serve(cmd.Context())
	}}
	s.bind(cmd.Flags())
	return cmd
}
