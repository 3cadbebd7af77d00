package view

import (
	"iter"
	"math"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// conditions holds the objects of which a condition is not false, by the key of its field. Each has the condition's time in
// Unix seconds, so that those whose time is far off are passed over without being decoded.
type conditions map[string]map[*entry]int64

// undated stands for the time of a condition that has none.
const undated = math.MinInt64

func (c conditions) index(e *entry, object *pb.Object, present bool) {
	for key, field := range object.GetFields() {
		if !fieldpath.IsCondition(key) {
			continue
		}
		if !present {
			delete(c[key], e)
			if len(c[key]) == 0 {
				delete(c, key)
			}
			continue
		}
		if c[key] == nil {
			c[key] = map[*entry]int64{}
		}
		c[key][e] = undated
		if at := field.GetTime(); at != nil {
			c[key][e] = at.GetSeconds()
		}
	}
}

// WithCondition returns the objects that have the field of a condition, unless its time is later than some Unix second.
func (c *Cluster) WithCondition(key string, latest int64) iter.Seq[*pb.Object] {
	return func(yield func(*pb.Object) bool) {
		for e, at := range c.conditions[key] {
			if at <= latest && !yield(c.View.fact(e)) {
				return
			}
		}
	}
}
