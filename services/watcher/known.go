package watcher

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// known is what the watcher keeps of a published fact.
type known struct {
	whole, optIn, fields uint64
	// version is the latest at which the object was seen with this fact.
	version       string
	fieldsVersion string
	optInChanged  time.Time
	// deletedAt is the fact's resourceVersion, if the object is being deleted.
	deletedAt string
	orphaning bool
	// pinned keeps the kind watched with no rule: the planner has a finalizer to take off the object, or the fact is the
	// only record that its deletion was orphaning.
	pinned bool
	// reloads is set if it is annotated for reloads.
	reloads  bool
	contents *pb.Contents
}

var seed = maphash.MakeSeed()

func fingerprint(fact *pb.Object) uint64 {
	// Decoded facts hold only valid UTF-8, and nothing else makes this fail.
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(fact)
	return maphash.Bytes(seed, encoded)
}

func remember(fact *pb.Object) known {
	bare := proto.CloneOf(fact)
	bare.ResourceVersion, bare.FieldsVersion, bare.OptInChanged = "", "", nil
	if contents := bare.GetContents(); contents != nil {
		contents.Changed, contents.Dated = nil, nil
	}
	k := known{
		contents: fact.GetContents(), reloads: annotation.Reloads(fact.GetAnnotations()) || annotation.Reloads(fact.GetWorkload().GetTemplateAnnotations()),
		version: fact.GetResourceVersion(), whole: fingerprint(bare), optIn: fingerprint(optInFields(fact)), optInChanged: fact.GetOptInChanged().AsTime(),
		orphaning: fact.GetOrphaning(), pinned: slices.ContainsFunc(fact.GetFinalizers(), rules.IsOwnFinalizer) || fact.GetOrphaning() && mayHaveInventory(fact),
	}
	if len(fact.GetFields()) > 0 {
		k.fields, k.fieldsVersion = fingerprint(&pb.Object{Fields: fact.GetFields()}), fact.GetFieldsVersion()
	}
	if fact.GetDeleting() {
		k.deletedAt = fact.GetResourceVersion()
	}
	return k
}

// keep sets what is known of an object. Nil means that it is gone.
func (f *follower) keep(uid string, now *known) {
	f.keeping.Lock()
	defer f.keeping.Unlock()
	if f.known[uid].pinned {
		defer f.pinned.Add(-1)
	}
	if f.known[uid].reloads {
		defer f.reloaders.Add(-1)
	}
	if delete(f.known, uid); now == nil {
		return
	}
	if now.reloads && f.reloaders.Add(1) == 1 {
		f.reassign()
	}
	if f.known[uid] = *now; now.pinned {
		f.pinned.Add(1)
	}
}

// latestVersion returns the latest version at which an object has been seen, if it had this fact then, or "".
func (c *crew) latestVersion(fact *pb.Object) string {
	c.mu.Lock()
	f := c.followers[kinds.KeyOf(fact.GetRef())]
	c.mu.Unlock()
	if f == nil {
		return ""
	}
	asked := remember(fact)
	f.keeping.Lock()
	defer f.keeping.Unlock()
	if k := f.known[fact.GetRef().GetUid()]; k.whole == asked.whole {
		return k.version
	}
	return ""
}

// optIns returns the annotations or labels that can opt something in.
func optIns(all map[string]string) map[string]string {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return key != annotation.Refresh && key != annotation.Reload && compat.ToolOf(key) == ""
	})
	return kept
}

// optInFields returns the part of a fact that can bring it under a rule, or opt it in for an image or a source.
func optInFields(fact *pb.Object) *pb.Object {
	part := &pb.Object{Annotations: optIns(fact.GetAnnotations())}
	spec := fact.GetWorkload()
	if spec == nil {
		part.Labels, part.Generation, part.Controller = fact.GetLabels(), fact.GetGeneration(), fact.GetController()
		return part
	}
	part.Labels = optIns(fact.GetLabels())
	template := &pb.Workload{TemplateLabels: spec.GetTemplateLabels(), TemplateAnnotations: optIns(spec.GetTemplateAnnotations()), Sources: spec.GetSources()}
	for _, container := range spec.GetContainers() {
		if container.GetDigest() == "" || container.GetPinnedBySexton() {
			template.Containers = append(template.Containers, &pb.Container{Tag: container.GetTag()})
		}
	}
	part.Detail = &pb.Object_Workload{Workload: template}
	return part
}
