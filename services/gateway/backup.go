package gateway

import (
	"bufio"
	"context"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/store/backup"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// backupChunk is about how much of a backup one message carries.
const backupChunk = 128 << 10

// Backup streams a backup of the bus. It holds every cluster's data, so authorize lets only an admin of all of them in.
func (a api) Backup(ctx context.Context, request *pb.BackupRequest, stream *connect.ServerStream[pb.BackupResponse]) error {
	by, err := attributionOf(ctx, request.GetReason())
	if err != nil {
		return err
	}
	if !a.Backups {
		return refused("a gateway that runs on its own may not read the copies of deleted objects; " +
			"take the backup from NATS, with --nats and the planner's credentials")
	}
	chunks := bufio.NewWriterSize(backupSender{stream}, backupChunk)
	if err := backup.Write(ctx, a.Bus, chunks); err != nil {
		return err
	}
	if err := chunks.Flush(); err != nil {
		return err
	}
	if err := a.record(ctx, backup.Entry(by.actor, by.note)); err != nil {
		// The backup still succeeds, since a bus that takes no writes is one more reason to want one.
		a.Gateway.Log.WarnContext(ctx, "a backup has been taken, but is not in the ledger", "error", err)
	}
	return nil
}

// backupSender sends each write as one message of the stream.
type backupSender struct {
	stream *connect.ServerStream[pb.BackupResponse]
}

func (s backupSender) Write(data []byte) (int, error) {
	if err := s.stream.Send(&pb.BackupResponse{Data: data}); err != nil {
		return 0, err
	}
	return len(data), nil
}
