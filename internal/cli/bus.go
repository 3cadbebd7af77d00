package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/services"
)

// This file is for the commands that reach the bus without a gateway. The services share its flags.

// NATSURLVar defines the flag that names an outside NATS.
func NATSURLVar(flags *pflag.FlagSet, options *bus.Options, byDefault string) {
	flags.StringVar(&options.URL, "nats", byDefault, "the URL of an outside NATS, or several with commas")
}

// NATSLoginVars defines the flags for a user and its password, or a token. The help for the first two depends on the command.
func NATSLoginVars(flags *pflag.FlagSet, options *bus.Options, userHelp, passwordHelp string) {
	flags.StringVar(&options.User, "nats-user", "", userHelp)
	SecretVar(flags, &options.Password, "nats-password", passwordHelp)
	SecretVar(flags, &options.Token, "nats-token", "a NATS token, in place of a user")
}

// NATSFileVars defines the flags for the files with credentials and certificates for an outside NATS.
func NATSFileVars(flags *pflag.FlagSet, options *bus.Options) {
	flags.StringVar(&options.Credentials, "nats-creds", "", "a NATS credentials file")
	flags.StringVar(&options.NKey, "nats-nkey", "", "a file with an NKey seed")
	flags.StringVar(&options.CA, "nats-ca", "", "the CA certificate of the NATS servers")
	flags.StringVar(&options.Cert, "nats-cert", "", "a client certificate for NATS")
	flags.StringVar(&options.Key, "nats-key", "", "its key")
}

// natsVars defines all of those flags, for a command that connects as the planner.
func natsVars(flags *pflag.FlagSet, options *bus.Options) {
	NATSURLVar(flags, options, "")
	NATSLoginVars(flags, options, "the NATS user; planner has the permissions", "that user's password; prefer SEXTON_NATS_PASSWORD")
	NATSFileVars(flags, options)
}

// connectAsPlanner connects with the planner's inbox, since only the planner's permissions cover every stream.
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
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return filepath.Join(state, "sexton"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("pass --data-dir, since there is no state folder: %w", err)
	}
	return filepath.Join(home, ".local", "state", "sexton"), nil
}
