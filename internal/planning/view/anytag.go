package view

import (
	"iter"
	"strings"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// UsingAnyTagOf returns the pods and workloads that name a fully qualified repository, once for each of its tags that they
// name. It goes through all the tags in use, so it is for queries and not for decisions.
func (c *Cluster) UsingAnyTagOf(repository string) iter.Seq[*pb.Object] {
	return func(yield func(*pb.Object) bool) {
		prefix := repository + ":"
		for name, users := range c.users {
			// What has a slash after the colon is a port of a host.
			if tag, found := strings.CutPrefix(name, prefix); !found || strings.Contains(tag, "/") {
				continue
			}
			for object := range c.View.facts(users) {
				if !yield(object) {
					return
				}
			}
		}
	}
}
