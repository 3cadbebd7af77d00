package watcher

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// factSummary is what a reflector keeps of a published fact. It is enough to tell what has changed in the next one.
type factSummary struct {
	// factHash covers the whole fact, apart from its versions and the times that the watcher adds.
	factHash uint64
	// version is the latest resourceVersion at which the object was seen with this fact.
	version string

	// optInHash covers the opt-in fields, and optInChanged is when they last changed.
	optInHash    uint64
	optInChanged time.Time
	// fieldsHash covers the fields at the paths that rules name, and fieldsVersion is the resourceVersion at which they last changed.
	fieldsHash    uint64
	fieldsVersion string
	contents      *pb.Contents
	holding       holding

	// deletingVersion is the fact's resourceVersion, if the object is being deleted.
	deletingVersion string
	// orphanDelete is set if the object was deleted with --cascade=orphan. A fact calls that Orphaning.
	orphanDelete bool
	// keepsWatch is set if the object's kind must stay watched even without a rule.
	keepsWatch bool
	// reloads is set if the object is annotated for reloads.
	reloads bool
}

func summarize(fact *pb.Object) factSummary {
	summary := factSummary{
		factHash:     hashOf(withoutVersionsAndDates(fact)),
		version:      fact.GetResourceVersion(),
		optInHash:    hashOf(optInFields(fact)),
		optInChanged: fact.GetOptInChanged().AsTime(),
		contents:     fact.GetContents(),
		holding:      holdingOf(fact),
		orphanDelete: fact.GetOrphaning(),
		keepsWatch:   keepsWatch(fact),
		reloads:      annotation.Reloads(fact.GetAnnotations()) || annotation.Reloads(fact.GetWorkload().GetTemplateAnnotations()),
	}
	atPaths := maps.Clone(fact.GetFields())
	maps.DeleteFunc(atPaths, func(key string, _ *pb.Field) bool { return !fieldpath.HasPath(key) })
	if len(atPaths) > 0 {
		summary.fieldsHash = hashOf(&pb.Object{Fields: atPaths})
		summary.fieldsVersion = fact.GetFieldsVersion()
	}
	if fact.GetDeleting() {
		summary.deletingVersion = fact.GetResourceVersion()
	}
	return summary
}

// keepsWatch reports whether an object's kind must stay watched even without a rule. Either the planner has a finalizer
// to take off the object, or the fact is the only record that the object was deleted with --cascade=orphan.
func keepsWatch(fact *pb.Object) bool {
	return slices.ContainsFunc(fact.GetFinalizers(), rules.IsOwnFinalizer) || fact.GetOrphaning() && mayHaveInventory(fact)
}

// mayHaveInventory reports whether an object has a finalizer that a rule could name, today or once it is applied.
func mayHaveInventory(fact *pb.Object) bool {
	return slices.ContainsFunc(fact.GetFinalizers(), func(finalizer string) bool { return rules.CheckFinalizer(finalizer) == nil })
}

var hashSeed = maphash.MakeSeed()

func hashOf(fact *pb.Object) uint64 {
	// Decoded facts hold only valid UTF-8, and nothing else makes this fail.
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(fact)
	return maphash.Bytes(hashSeed, encoded)
}

func withoutVersionsAndDates(fact *pb.Object) *pb.Object {
	bare := proto.CloneOf(fact)
	bare.ResourceVersion = ""
	bare.FieldsVersion = ""
	bare.OptInChanged = nil
	bare.Ended = nil
	if contents := bare.GetContents(); contents != nil {
		contents.Changed, contents.Dated = nil, nil
	}
	if hashes := bare.GetContents().GetByKey(); hashes != nil {
		hashes.Edits = nil
	}
	return bare
}

// optInFields returns the part of a fact that can bring it under a rule, or opt it in for an image or a source.
func optInFields(fact *pb.Object) *pb.Object {
	part := &pb.Object{Annotations: onlyOptIns(fact.GetAnnotations())}
	workload := fact.GetWorkload()
	if workload == nil {
		part.Labels = fact.GetLabels()
		part.Generation = fact.GetGeneration()
		part.Controller = fact.GetController()
		return part
	}
	part.Labels = onlyOptIns(fact.GetLabels())
	template := &pb.Workload{
		TemplateLabels:      workload.GetTemplateLabels(),
		TemplateAnnotations: onlyOptIns(workload.GetTemplateAnnotations()),
		Sources:             workload.GetSources(),
	}
	for _, container := range workload.GetContainers() {
		if container.GetDigest() == "" || container.GetPinnedBySexton() {
			template.Containers = append(template.Containers, &pb.Container{Tag: container.GetTag()})
		}
	}
	part.Detail = &pb.Object_Workload{Workload: template}
	return part
}

// onlyOptIns returns the annotations or labels that can opt something in.
func onlyOptIns(all map[string]string) map[string]string {
	kept := maps.Clone(all)
	optIns := []string{annotation.Refresh, annotation.Reload, annotation.ReloadKeys, annotation.Follow}
	delete(kept, annotation.KeelNotify)
	maps.DeleteFunc(kept, func(key, _ string) bool { return !slices.Contains(optIns, key) && compat.ToolOf(key) == "" })
	return kept
}

// summary returns an object's summary, or the zero value if it has no fact. Any goroutine may call it.
func (r *reflector) summary(uid string) factSummary {
	r.summariesMu.Lock()
	defer r.summariesMu.Unlock()
	return r.summaries[uid]
}

// setSummary replaces an object's summary, or deletes it if now is nil. The manager reads the two counters without the
// lock. So the new summary is counted before the old one is taken off, and an update never makes a counter dip to 0.
func (r *reflector) setSummary(uid string, now *factSummary) {
	r.summariesMu.Lock()
	defer r.summariesMu.Unlock()
	before := r.summaries[uid]
	if now == nil {
		delete(r.summaries, uid)
	} else {
		r.summaries[uid] = *now
		r.count(now)
	}
	if before.reloads {
		r.manager.reloadObjects.Add(-1)
	}
	if before.keepsWatch {
		r.watchKeepers.Add(-1)
	}
}

// count adds a summary to the counters by which the manager decides what to watch.
func (r *reflector) count(summary *factSummary) {
	if summary.reloads {
		if total := r.manager.reloadObjects.Add(1); total == 1 {
			r.manager.requestReconcile() // From now on, ConfigMaps have to be hashed.
		}
	}
	if summary.keepsWatch {
		r.watchKeepers.Add(1)
	}
}
