package view

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// indexContainers adds a pod or a workload to the indexes that only those are in, or takes it out of them.
func (c *Cluster) indexContainers(e *entry, object *pb.Object, present bool) {
	namespace := object.GetRef().GetNamespace()
	pod, spec := object.GetPod(), object.GetWorkload()
	belongsToWorkload := kinds.IsBetween(object) || pod != nil && kinds.IsWorkload(object.GetController())
	if !belongsToWorkload {
		c.tops.set(namespace, e, present)
	}
	for _, container := range slices.Concat(pod.GetContainers(), spec.GetContainers()) {
		tag := container.GetTag()
		if tag == "" { // What names only a digest still uses its repository.
			tag = imagename.Untagged(container.GetImage())
		}
		c.users.set(tag, e, present)
	}
	for _, source := range slices.Concat(pod.GetSources(), spec.GetSources()) {
		c.users.set(source, e, present)
	}
	if status := spec.GetStatus(); status.GetTemplateName() != "" {
		c.users.set(kinds.TemplateSource(status.GetTemplateKind(), namespace, status.GetTemplateName()), e, present)
	}
	if spec != nil && (compat.HasNamedSources(object.GetAnnotations()) || compat.HasNamedSources(spec.GetTemplateAnnotations())) {
		c.users.set(kinds.AnySource(namespace), e, present)
	}
}

// WorkloadOf returns the workload that a pod or a workload belongs to. That is the controller, or that one's controller
// if there is an owner in between, as a ReplicaSet is for a Deployment. Without a controller it is the object itself.
//
// A pod that Sexton adopted stands alone, since its controller may do nothing to replace it.
func (c *Cluster) WorkloadOf(object *pb.Object) *pb.Ref {
	controller := object.GetController()
	switch {
	case c.linksPods(object):
		return controller
	case object.GetPod() == nil || controller == nil || object.GetPod().GetMirror() || object.GetPod().GetAdopted():
		return object.GetRef()
	case c.linksPods(c.Object(controller.GetUid())):
		return c.Object(controller.GetUid()).GetController()
	default:
		return controller
	}
}

// linksPods is kinds.LinksPods, unless the watcher has never been let read the object's controller. The object then counts as
// a workload of its own, so that roles which lack that kind go on working.
func (c *Cluster) linksPods(object *pb.Object) bool {
	controller := object.GetController()
	return kinds.LinksPods(object) && (!c.IsWithheld(kinds.KeyOf(controller)) || c.Object(controller.GetUid()) != nil)
}

// PodsOf returns the pods for which WorkloadOf gives this UID, in no order.
func (c *Cluster) PodsOf(uid string) []*pb.Object {
	var candidates []*pb.Object
	for child := range c.ControlledBy(uid) {
		candidates = slices.AppendSeq(append(candidates, child), c.ControlledBy(child.GetRef().GetUid()))
	}
	return slices.DeleteFunc(append(candidates, c.Object(uid)), func(object *pb.Object) bool {
		return object.GetPod() == nil || c.WorkloadOf(object).GetUid() != uid
	})
}

// TemplateOwner returns the workload whose pod template another one uses. It returns nil if that has its own, or if the
// view lacks the owner, or if Sexton never writes the owner's template. The workload may be nil.
func (c *Cluster) TemplateOwner(workload *pb.Object) *pb.Object {
	status := workload.GetWorkload().GetStatus()
	if status.GetTemplateName() == "" {
		return nil
	}
	owner := c.Named(status.GetTemplateKind(), workload.GetRef().GetNamespace(), status.GetTemplateName())
	// A reference to a kind that can have such a reference itself could lead in a circle.
	if !kinds.IsEssentialWorkload(owner.GetRef()) || kinds.RolloutOf(owner.GetRef()) == nil {
		return nil
	}
	return owner
}

// TemplateUsers returns the workloads for which TemplateOwner gives this one, by name.
func (c *Cluster) TemplateUsers(owner *pb.Ref) (users []*pb.Object) {
	for user := range c.Using(kinds.TemplateSource(kinds.KeyOf(owner), owner.GetNamespace(), owner.GetName())) {
		if c.TemplateOwner(user) != nil {
			users = append(users, user)
		}
	}
	slices.SortFunc(users, func(a, b *pb.Object) int { return cmp.Compare(a.GetRef().GetName(), b.GetRef().GetName()) })
	return users
}

// Using returns the pods and workloads that name a fully qualified tag, or a kinds.Source.
func (c *Cluster) Using(name string) iter.Seq[*pb.Object] { return c.View.facts(c.users[name]) }

// TopsIn returns objects that between them lead, by WorkloadOf, to every workload of a namespace.
func (c *Cluster) TopsIn(namespace string) iter.Seq[*pb.Object] {
	return c.View.facts(c.tops[namespace])
}

// Namespaces returns the names of the namespaces that hold workloads.
func (c *Cluster) Namespaces() iter.Seq[string] { return maps.Keys(c.tops) }
