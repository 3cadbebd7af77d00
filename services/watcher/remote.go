package watcher

import (
	"context"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// loadRemoteState takes in what the rest of the system wants of this watcher: other clusters' rules whose owners may be
// here, and an operator's request to forget the cluster. The reader that it returns has the changes from then on.
func (m *reflectorManager) loadRemoteState(ctx context.Context) (*bus.Reader, error) {
	identity, _, err := bus.Get(ctx, m.Bus, &pb.Identity{Cluster: m.Cluster.Name})
	if err != nil {
		return nil, err
	}
	m.lastForgotten = identity.GetForgotten().AsTime()
	filters := []bus.Filter{bus.Identities(m.Cluster.Name)}
	for _, kind := range jobs.RuleKinds {
		if kind.ReadsOtherClusters {
			filters = append(filters, bus.ObjectsOfKind("", kind.Name))
		}
	}
	reader, err := m.Bus.ReadState(ctx, filters...)
	if err != nil {
		return nil, err
	}
	if err := reader.CatchUp(ctx, m.applyRemote); err != nil {
		reader.Close()
		return nil, err
	}
	return reader, nil
}

// followRemoteState takes in the changes until ctx ends, or the cluster's name is forgotten.
func (m *reflectorManager) followRemoteState(ctx context.Context, reader *bus.Reader) error {
	for {
		message, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		if err := m.applyRemote(message); err != nil {
			return err
		}
	}
}

func (m *reflectorManager) applyRemote(message bus.Message) error {
	switch record := message.Data.(type) {
	case *pb.Identity:
		return m.checkNotForgotten(record)
	case interface{ GetCluster() string }: // The record is a rule's fact, or its removal.
		if record.GetCluster() != m.Cluster.Name {
			m.updateRules(m.remoteRules, message.Event)
		}
	}
	return nil
}
