package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/server"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/store/backup"
)

// restoreTarget is where a backup goes: an outside NATS if one is named, and otherwise a data folder.
type restoreTarget struct {
	nats             bus.Options
	dataDir, tempDir string
	replicas         int
	reason           string
	onlyCheck        bool
}

func restoreCommand() *cobra.Command {
	t := &restoreTarget{}
	cmd := &cobra.Command{
		Use: "restore FILE", Short: "Load a backup into an empty bus", Args: cobra.ExactArgs(1),
		Long: "Load a file of `sexton backup`, or with - standard input, into an empty data folder or, with --nats, into a NATS that\n" +
			"has none of Sexton's streams. Stop Sexton first. It never overwrites data. Afterwards Sexton holds every write until\n" +
			"`sexton resume`, since it does not know what has happened since the backup.",
		Example: "  sexton restore sexton.zip --data-dir /var/lib/sexton --reason 'the disk failed'\n" +
			"  sexton restore sexton.zip --nats nats://nats:4222 --nats-user planner\n" +
			"  sexton restore sexton.zip --check",
		RunE: func(cmd *cobra.Command, args []string) error {
			p := newPrinter(cmd, "")
			return errors.Join(t.run(cmd.Context(), p, args[0]), p.flush())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	reasonVar(flags, &t.reason)
	flags.BoolVar(&t.onlyCheck, "check", false, "only check that the file is whole")
	flags.StringVar(&t.dataDir, "data-dir", "", "the data folder of the embedded bus (default: sexton in the user's state folder)")
	flags.StringVar(&t.tempDir, "temp-dir", "", "where standard input is kept while it is checked (default: the system's temporary folder)")
	natsVars(flags, &t.nats)
	flags.IntVar(&t.replicas, "replicas", 0, "copies of each stream (default: 3 on a NATS cluster, otherwise 1)")
	return cmd
}

func (t *restoreTarget) check() error {
	switch {
	case t.replicas < 0 || t.replicas > 5:
		return Usagef("--replicas must be from 1 to 5")
	case t.nats.URL != "" && t.dataDir != "" && !t.onlyCheck:
		return Usagef("--data-dir and --nats exclude each other; SEXTON_DATA_DIR and SEXTON_NATS set them too")
	case t.nats.URL == "" && t.replicas > 1:
		return Usagef("--replicas needs a NATS cluster at --nats; the embedded bus is one server")
	default:
		return checkReason(t.reason)
	}
}

func (t *restoreTarget) run(ctx context.Context, p *printer, path string) error {
	if err := t.check(); err != nil {
		return err
	}
	input, release, err := t.openInput(ctx, path)
	if err != nil {
		return err
	}
	defer release()
	if path == standardStream {
		path = "standard input"
	}
	file, err := openBackup(input, path)
	if err != nil {
		return err
	}
	if t.onlyCheck {
		p.line("The backup is whole: %s, from sexton %s.", describeBackup(file.Manifest), file.Sexton)
		return nil
	}
	target := "NATS"
	if t.nats.URL == "" {
		target = cmp.Or(t.dataDir, "the default data folder")
		err = t.intoFolder(ctx, file)
	} else {
		err = t.intoNATS(ctx, file)
	}
	if err != nil {
		return err
	}
	p.line("Restored %s, into %s.", describeBackup(file.Manifest), target)
	p.line("Sexton will hold every write (%s), since it does not know what has happened since.", ledger.StoreRestored)
	p.line("Start it, repeat the pushes and answers that are lost, see `sexton queue`, and end the hold with `sexton resume --hold`.")
	return nil
}

// openInput returns the backup as a file that can be read twice: once to check it, and once to load it.
func (t *restoreTarget) openInput(ctx context.Context, path string) (file *os.File, release func(), err error) {
	input := os.Stdin
	if path != standardStream {
		if input, err = os.Open(path); err != nil {
			return nil, nil, err
		}
	}
	closeInput := func() { _ = input.Close() } // It was only read.
	info, err := input.Stat()
	if err == nil && info.Mode().IsRegular() {
		return input, closeInput, nil
	}
	defer closeInput()
	if err != nil {
		return nil, nil, err
	}
	if info.IsDir() || term.IsTerminal(int(input.Fd())) {
		return nil, nil, Usagef("give a file of `sexton backup`, or pipe one into `sexton restore -`")
	}
	return spoolPipe(ctx, input, t.tempDir)
}

// spoolPipe copies a pipe into a temporary file. That has no name, so it is gone even if the process is killed.
func spoolPipe(ctx context.Context, input io.Reader, folder string) (file *os.File, release func(), err error) {
	spool, err := os.CreateTemp(folder, "sexton-restore-")
	if err != nil {
		return nil, nil, fmt.Errorf("a pipe is kept in a file while it is checked; pass --temp-dir: %w", err)
	}
	_ = os.Remove(spool.Name()) // Where an open file cannot lose its name, release removes it.
	release = func() { _ = errors.Join(spool.Close(), os.Remove(spool.Name())) }
	copied := make(chan error, 1)
	// The copy runs in a goroutine, since a signal does not interrupt a read of standard input.
	go func() {
		_, err := io.Copy(spool, input)
		copied <- err
	}()
	select {
	case err = <-copied:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		release()
		return nil, nil, fmt.Errorf("reading the backup: %w", err)
	}
	return spool, release, nil
}

func (t *restoreTarget) intoFolder(ctx context.Context, file *backup.File) error {
	folder, err := DataFolder(t.dataDir)
	if err != nil {
		return err
	}
	if server.HasStreams(folder) {
		return fmt.Errorf("the data folder %s is not empty, since Sexton has been started or restored there, and a restore never "+
			"overwrites; stop Sexton and move the folder aside, or pass another --data-dir", folder)
	}
	embedded, err := server.Start(server.Options{DataDir: folder, Unsynced: true}, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer embedded.Stop()
	return t.load(ctx, bus.Options{Embedded: embedded}, file)
}

func (t *restoreTarget) intoNATS(ctx context.Context, file *backup.File) error {
	err := t.load(ctx, t.nats, file)
	if errors.Is(err, bus.ErrNotEmpty) {
		return fmt.Errorf("%w, which a planner makes as it starts, and a restore never overwrites. Stop Sexton, "+
			"take a backup if they may hold anything of value, remove them with `nats stream rm` or give NATS new volumes, "+
			"and restore again", err)
	}
	return err
}

func (t *restoreTarget) load(ctx context.Context, nats bus.Options, file *backup.File) error {
	note, err := ledger.Note(t.reason)
	if err != nil {
		return err
	}
	b, err := connectAsPlanner(ctx, nats)
	if err != nil {
		return err
	}
	defer b.Close()
	return file.Restore(ctx, b, backup.Options{Replicas: t.replicas, Actor: nats.User, Note: note})
}
