package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/store/backup"
	"github.com/sexton-dev/sexton/internal/support/atomicfile"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/proto/sexton/v1/sextonv1connect"
)

// standardStream is the file name that means standard output or input.
const standardStream = "-"

// backupSource is where a backup comes from: an outside NATS if one is named, and otherwise the gateway.
type backupSource struct {
	client
	nats   bus.Options
	reason string
}

func backupCommand() *cobra.Command {
	s := &backupSource{}
	cmd := &cobra.Command{
		Use: "backup FILE", Short: "Copy a running bus into a file", Args: cobra.ExactArgs(1),
		Long: "Copy a running bus into a file, or with - to standard output: the state, history, the ledger and the copies for undo.\n" +
			"It asks the gateway of `sexton run`, with an admin token for all clusters. With --nats it reads an outside NATS\n" +
			"itself, as the user planner. The file is not encrypted, and holds the deleted objects of every cluster.",
		Example: "  sexton backup sexton.zip\n" +
			"  sexton backup sexton.zip --nats nats://nats:4222 --nats-user planner\n" +
			"  kubectl exec -n sexton deploy/sexton -- sexton backup - > sexton.zip",
		RunE: func(cmd *cobra.Command, args []string) error {
			s.printer = newPrinter(cmd, "")
			return errors.Join(s.run(cmd.Context(), args[0]), s.flush())
		},
	}
	cmd.Flags().SortFlags = false
	reasonVar(cmd.Flags(), &s.reason)
	s.gatewayVars(cmd.Flags(), "http://127.0.0.1:7398", "the gateway's URL")
	natsVars(cmd.Flags(), &s.nats)
	return cmd
}

func (s *backupSource) run(ctx context.Context, path string) error {
	if err := checkReason(s.reason); err != nil {
		return err
	}
	if path == standardStream {
		if term.IsTerminal(int(os.Stdout.Fd())) {
			return Usagef("a backup is not for a terminal; redirect it to a file, and give kubectl exec no -t")
		}
		return s.write(ctx, s.out)
	}
	var taken *backup.File
	err := replaceFile(path, func(draft *os.File) (err error) {
		if err := s.write(ctx, draft); err != nil {
			return err
		}
		taken, err = openBackup(draft, "the backup that arrived")
		return err
	})
	if err == nil {
		s.line("Wrote %s: %s.", path, describeBackup(taken.Manifest))
	}
	return err
}

func (s *backupSource) write(ctx context.Context, w io.Writer) error {
	if s.nats.URL == "" {
		return s.explain(s.download(ctx, w))
	}
	note, err := ledger.Note(s.reason)
	if err != nil {
		return err
	}
	b, err := connectAsPlanner(ctx, s.nats)
	if err != nil {
		return err
	}
	defer b.Close()
	if err := backup.Write(ctx, b, w); err != nil {
		return err
	}
	if err := b.Put(ctx, bus.Event{Data: backup.Entry(s.nats.User, note)}); err != nil {
		s.warn("the backup is whole, but is not in the ledger: %v", err)
	}
	return nil
}

func (s *backupSource) download(ctx context.Context, w io.Writer) error {
	if err := s.open(); err != nil {
		return err
	}
	stream, err := sextonv1connect.NewBackupServiceClient(s, s.server).Backup(ctx, &pb.BackupRequest{Reason: s.reason})
	if err != nil {
		return err
	}
	for err == nil && stream.Receive() {
		_, err = w.Write(stream.Msg().GetData())
	}
	return errors.Join(err, stream.Err(), stream.Close())
}

// replaceFile writes a regular file, or the one that a symbolic link leads to. A failure leaves an earlier one as it was.
func replaceFile(path string, fill func(*os.File) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	info, err := os.Stat(path)
	isSomethingElse := err == nil && !info.Mode().IsRegular()
	if path == "" || isSomethingElse {
		return Usagef("%q is not a regular file; name one, or - for standard output", path)
	}
	return atomicfile.Write(path, fill, os.Rename)
}

func openBackup(file *os.File, name string) (*backup.File, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	opened, err := backup.Open(file, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s cannot be used: %w", name, err)
	}
	return opened, nil
}

func describeBackup(manifest backup.Manifest) string {
	var records uint64
	for _, snapshot := range manifest.Streams {
		records += snapshot.State.Msgs
	}
	return fmt.Sprintf("%s as of %s", plural(int(records), "record"), manifest.Time.Format(time.RFC3339))
}
