package policy

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ChannelsNamedBy returns what an object and its pod template name as notification channels, sorted. tools are
// those whose annotations the cluster obeys.
func ChannelsNamedBy(object *pb.Object, tools []string) (names []string) {
	if slices.Contains(tools, compat.Keel) {
		names = annotation.Channels(object.GetAnnotations()[annotation.KeelNotify])
	}
	for _, marked := range MarksOf(object) {
		names = append(names, annotation.Channels(marked.Annotations[annotation.Notify])...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ChannelsFor returns the channels that an entry's objects name, with their ancestors and the target's namespace. They are
// looked up when the entry or its command is decided on, since the target may be gone by the time that the entry is sent.
func ChannelsFor(cluster *view.Cluster, entry *pb.Entry) []string {
	home, tools := kinds.Home(entry.GetTarget()), cluster.State.GetCompat()
	names := slices.Concat(entry.GetNotify(), ChannelsNamedBy(cluster.Namespace(home), tools))
	for _, ref := range []*pb.Ref{entry.GetTarget(), entry.GetWorkload(), entry.GetOwner()} {
		object := cluster.Object(ref.GetUid())
		// An owner elsewhere is another team's, which must not be told of this namespace.
		if object == nil || kinds.Home(ref) != home {
			continue
		}
		for _, relative := range append(Ancestors(cluster, object), WithoutCopies(object)) {
			names = append(names, ChannelsNamedBy(relative, tools)...)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == annotation.NoChannel })
}
