package watcher

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// readOthers takes in what the rest of the system wants of this watcher: other clusters' rules whose owners may be
// here, and an operator's word to forget the cluster. The reader then has what follows.
func (c *crew) readOthers(ctx context.Context) (*bus.Reader, error) {
	identity, _, err := bus.Get(ctx, c.Bus, &pb.Identity{Cluster: c.Cluster.Name})
	if err != nil {
		return nil, err
	}
	c.forgotten = identity.GetForgotten().AsTime()
	filters := []bus.Filter{bus.Identities(c.Cluster.Name)}
	for _, kind := range jobs.RuleKinds {
		if kind.ReadsOtherClusters {
			filters = append(filters, bus.ObjectsOfKind("", kind.Name))
		}
	}
	reader, err := c.Bus.ReadState(ctx, filters...)
	if err != nil {
		return nil, err
	}
	if err := reader.CatchUp(ctx, c.takeIn); err != nil {
		reader.Close()
		return nil, err
	}
	return reader, nil
}

func (c *crew) followOthers(ctx context.Context, reader *bus.Reader) error {
	for {
		message, err := reader.Next(ctx)
		if err == nil {
			err = c.takeIn(message)
		}
		if err != nil {
			return err
		}
	}
}

func (c *crew) takeIn(message bus.Message) error {
	switch record := message.Data.(type) {
	case *pb.Identity:
		return c.checkForgotten(record)
	case interface{ GetCluster() string }:
		if record.GetCluster() != c.Cluster.Name {
			c.rulesChanged(c.remote, message.Event)
		}
	}
	return nil
}

// lookUp reads an object live for another service, so that no cluster needs another's credentials. It tells no more
// than a fact of the object would.
func (c *crew) lookUp(ctx context.Context, query *pb.ObjectQuery) *pb.ObjectAnswer {
	problem := func(err error) *pb.ObjectAnswer {
		return &pb.ObjectAnswer{Answer: &pb.ObjectAnswer_Problem{Problem: problemOf(err)}}
	}
	ref := &pb.Ref{}
	if proto.Merge(ref, query.GetRef()); ref.GetApiVersion() == "" {
		catalogue, _, err := c.Cluster.Catalogue(ctx)
		if err != nil {
			return problem(err)
		}
		resource, err := kube.Pick(catalogue, ref.GetKind())
		if err != nil {
			return &pb.ObjectAnswer{Answer: &pb.ObjectAnswer_Mistake{Mistake: err.Error()}}
		}
		ref.ApiVersion, ref.Kind = resource.Kind.APIVersion, resource.Kind.Name
	}
	c.mu.Lock()
	t := c.tasks[kinds.KeyOf(ref)]
	c.mu.Unlock()
	fields := slices.DeleteFunc(slices.Clone(t.fields), func(field fieldpath.Field) bool { return !slices.Contains(query.GetFields(), field.Key) })
	if !t.all || len(fields) != len(query.GetFields()) || ref.GetName() == "" {
		return &pb.ObjectAnswer{Answer: &pb.ObjectAnswer_Mistake{Mistake: fmt.Sprintf("no rule has %s watched in cluster %s", kinds.Of(ref), c.Cluster.Name)}}
	}
	name := [...]string{kinds.KeyOf(ref), ref.GetNamespace(), ref.GetName()}
	remembered, _ := c.refused.Get(name)
	if refusal, holds := remembered.(error); holds {
		return problem(refusal)
	}
	object, err := c.live.Read(ctx, ref, fields...)
	if err == nil {
		err = c.identify(ctx) // in another cluster, everything is gone
	}
	switch {
	case err != nil:
		c.refused.Set(name, err, kube.RetryAfter(err))
		return problem(err)
	case object == nil:
		return &pb.ObjectAnswer{Answer: &pb.ObjectAnswer_Gone{Gone: true}}
	default:
		return &pb.ObjectAnswer{Answer: &pb.ObjectAnswer_Object{Object: object.Fact()}}
	}
}
