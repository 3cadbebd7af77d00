package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/services"
)

// This file is for the commands that reach the bus without a gateway.

// natsVars defines the flags that say how to reach an outside NATS. They are named as those of the services.
func natsVars(flags *pflag.FlagSet, options *bus.Options) {
	flags.StringVar(&options.URL, "nats", "", "the URL of an outside NATS, or several with commas")
	flags.StringVar(&options.User, "nats-user", "", "the NATS user; planner has the permissions")
	SecretVar(flags, &options.Password, "nats-password", "that user's password; prefer SEXTON_NATS_PASSWORD")
	SecretVar(flags, &options.Token, "nats-token", "a NATS token, in place of a user")
	flags.StringVar(&options.Credentials, "nats-creds", "", "a NATS credentials file")
	flags.StringVar(&options.NKey, "nats-nkey", "", "a file with an NKey seed")
	flags.StringVar(&options.CA, "nats-ca", "", "the CA certificate of the NATS servers")
	flags.StringVar(&options.Cert, "nats-cert", "", "a client certificate for NATS")
	flags.StringVar(&options.Key, "nats-key", "", "its key")
}

// connectAsPlanner uses the planner's inbox, since only its permissions cover every stream.
func connectAsPlanner(ctx context.Context, options bus.Options) (*bus.Bus, error) {
	b, err := bus.Connect(options, bus.User{Service: services.Planner}, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	if err := b.AwaitConnection(ctx); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// DataFolder returns the value of --data-dir, or its default.
func DataFolder(given string) (string, error) {
	if given != "" {
		return given, nil
	}
	home, err := os.UserHomeDir()
	state := os.Getenv("XDG_STATE_HOME")
	if err != nil && state == "" {
		return "", fmt.Errorf("pass --data-dir, since there is no state folder: %w", err)
	}
	return filepath.Join(cmp.Or(state, filepath.Join(home, ".local", "state")), "sexton"), nil
}

// oneLine returns an operator's reason as the ledger keeps it.
func oneLine(reason string) string { return strings.Join(strings.Fields(reason), " ") }
