package bus

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// copyPart is how much of an object one message carries. An object may have 1.5 MB, and a message 1 MiB.
const copyPart = 512 << 10

// KeepCopy stores a copy of an object under this worker's name, in as many parts as it takes.
func (b *Bus) KeepCopy(ctx context.Context, whole *pb.Copy) error {
	manifest := whole.GetManifest()
	parts := len(manifest)/copyPart + 1
	for i := range parts {
		part := &pb.Copy{
			Id:              whole.GetId(),
			Cluster:         whole.GetCluster(),
			Worker:          b.service,
			Ref:             whole.GetRef(),
			ResourceVersion: whole.GetResourceVersion(),
			Rule:            whole.GetRule(),
			Part:            int32(i),
			Parts:           int32(parts),
			Manifest:        manifest[i*copyPart : min(len(manifest), (i+1)*copyPart)],
		}
		if err := b.putCopy(ctx, Event{Data: part, Cause: whole.GetId()}); err != nil {
			return err
		}
	}
	return nil
}

// putCopy stores a part of a copy. Those that come while others are being stored share the next commit.
func (b *Bus) putCopy(ctx context.Context, part Event) error {
	together, err := b.copyWrites.Gather("", part, func(parts []Event) (int, error) {
		if len(parts) == 1 {
			return 1, b.Put(ctx, parts[0])
		}
		return len(parts), b.PutAll(ctx, parts)
	})
	if err != nil && together > 1 { // Another copy may be the one that does not fit.
		return b.Put(ctx, part)
	}
	return err
}

// ReadCopy returns a copy that this worker has kept, or nil if there is no whole one.
func (b *Bus) ReadCopy(ctx context.Context, cluster, id string) (*pb.Copy, error) {
	everyPart := join(copyPrefix, cluster, b.service, id) + ".*"
	reader, err := b.newReader(ctx, copiesStream, jetstream.OrderedConsumerConfig{FilterSubjects: []string{everyPart}})
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	parts := map[int32]*pb.Copy{}
	if err := reader.CatchUp(ctx, func(message Message) error {
		if part, ok := message.Data.(*pb.Copy); ok {
			parts[part.GetPart()] = part
		}
		return nil
	}); err != nil {
		return nil, err
	}
	whole := parts[0]
	for i := int32(1); i < whole.GetParts(); i++ {
		// The copy is not whole if a part is missing, or is left from a copy of another version of the object.
		if parts[i].GetResourceVersion() != whole.GetResourceVersion() {
			return nil, nil
		}
		whole.Manifest = append(whole.Manifest, parts[i].GetManifest()...)
	}
	return whole, nil
}

// FindCopy returns the worker in one of these clusters that has a copy with this id. It reads only the copies' subjects.
func (b *Bus) FindCopy(ctx context.Context, id string, clusters []string) (keeper User, found bool, err error) {
	stream, err := b.stream(ctx, copiesStream)
	if err != nil {
		return User{}, false, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(copyPrefix+"*.*."+token(id)+".0"))
	if err != nil {
		return User{}, false, err
	}
	for _, user := range UsersFor(clusters...) {
		if info.State.Subjects[copySubject(&pb.Copy{Cluster: user.Cluster, Worker: user.Service, Id: id})] > 0 {
			return user, true, nil
		}
	}
	return User{}, false, nil
}
