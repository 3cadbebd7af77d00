package view

import (
	"iter"
	"maps"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/usage"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// endedRetention is how long the end of a reference is remembered. A decision that it bears on is made long before.
	endedRetention = time.Hour
	// fewestEndedToSweep is how many of those are not worth a look for old ones.
	fewestEndedToSweep = 1000
)

// references indexes facts by the keys of package usage. It is empty unless a rule has asked for references, and a
// change of a fact costs only as much as that fact has of them.
type references struct {
	referrers index[*entry]
	// labelled holds the pods and templates that have a usage.LabelsKey, under each of the labels in that.
	labelled map[labelKey]map[*entry]struct{}
	// ended holds when a reference last ended, by its key. It is swept once it has sweepAt entries.
	ended   map[string]time.Time
	sweepAt int
}

func newReferences() references {
	return references{
		referrers: index[*entry]{},
		labelled:  map[labelKey]map[*entry]struct{}{},
		ended:     map[string]time.Time{},
		sweepAt:   fewestEndedToSweep,
	}
}

func (r *references) indexReferences(e *entry, object *pb.Object, present bool) {
	for key := range usage.References(object) {
		namespace, set := usage.SplitLabelsKey(key)
		if set == nil {
			r.referrers.set(key, e, present)
		}
		for label, value := range set {
			setMember(r.labelled, labelKey{namespace: namespace, label: label, value: value}, e, present)
		}
	}
}

// Referrers returns the objects that have a reference with this key, in no order.
func (c *Cluster) Referrers(key string) iter.Seq[*pb.Object] { return c.View.facts(c.referrers[key]) }

// SelectedBy returns the pods, and the objects with a pod template, that a Service's selector matches in a namespace.
func (c *Cluster) SelectedBy(namespace string, selector labels.Selector) iter.Seq[*pb.Object] {
	return func(yield func(*pb.Object) bool) {
		for _, key := range narrowest(c.labelled, labelKey{namespace: namespace}, selector) {
			for object := range c.View.facts(c.labelled[key]) {
				if usage.IsSelected(object, selector) && !yield(object) {
					return
				}
			}
		}
	}
}

// ServicesSelecting returns the Services whose selector matches the labels in a usage.LabelsKey. Any other key has none.
func (c *Cluster) ServicesSelecting(key string) (services []*pb.Object) {
	namespace, set := usage.SplitLabelsKey(key)
	if set == nil {
		return nil
	}
	for service := range c.MaySelect(kinds.Service, &pb.Object{Ref: &pb.Ref{Namespace: namespace}, Labels: set}) {
		for _, field := range service.GetFields() {
			if field.GetSelector() != "" && c.Selector(field).Matches(set) {
				services = append(services, service)
				break
			}
		}
	}
	return services
}

// LastEnded returns when a reference with this key last ended, or the zero time. A new planner may know of fewer ends
// than its predecessor did.
func (r *references) LastEnded(key string) time.Time { return r.ended[key] }

func (c *Cluster) noteEnded(ended map[string]*timestamppb.Timestamp) {
	for key, at := range ended {
		c.endAt(key, at.AsTime())
		for _, service := range c.ServicesSelecting(key) {
			c.endAt(usage.Key(kinds.Service, service.GetRef().GetNamespace(), service.GetRef().GetName()), at.AsTime())
		}
	}
}

func (r *references) endAt(key string, at time.Time) {
	if at.After(r.ended[key]) {
		r.ended[key] = at
	}
	if len(r.ended) >= r.sweepAt {
		maps.DeleteFunc(r.ended, func(_ string, then time.Time) bool { return at.Sub(then) > endedRetention })
		r.sweepAt = max(2*len(r.ended), fewestEndedToSweep)
	}
}
