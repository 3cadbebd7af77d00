package view

import (
	"bytes"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"unique"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A view keeps enough facts decoded for the pods of its largest workload, within these bounds. The upper one is enough for a
// DaemonSet on 5,000 nodes.
const fewestUnpacked, mostUnpacked = 1000, 6000

// entry holds one fact. Decoded, a pod's takes 3 kB, so it is kept encoded and decoded when it is asked for.
type entry struct {
	// own holds the fields that tell replicas apart, and common the rest. Together they are the encoded fact.
	own    string
	common unique.Handle[string]
	// unpacked is set while the fact is among the recently used.
	unpacked *pb.Object
	// slot is then its place among those.
	slot int
}

var objectFields = (&pb.Object{}).ProtoReflect().Descriptor().Fields()

// ownFields lists the fields of a fact in which replicas differ.
var ownFields = []protowire.Number{
	objectFields.ByName("ref").Number(),
	objectFields.ByName("resource_version").Number(),
	objectFields.ByName("created").Number(),
	objectFields.ByName("opt_in_changed").Number(),
	objectFields.ByName("deleted").Number(),
	objectFields.ByName("fields_version").Number(),
	objectFields.ByName("ready_since").Number(),
	objectFields.ByName("ended").Number(),
}

// ownLabels lists the labels that Kubernetes gives each pod of a StatefulSet or an indexed Job.
var ownLabels = [][]byte{
	[]byte("statefulset.kubernetes.io/pod-name"),
	[]byte("apps.kubernetes.io/pod-index"),
	[]byte("batch.kubernetes.io/job-completion-index"),
}

var (
	labelsField = objectFields.ByName("labels").Number()
	fieldsField = objectFields.ByName("fields").Number()
)

// isOwn reports whether replicas differ in an encoded field. Each label is encoded as a field of its own, and so is
// each field that a rule reads. The result of a condition may have a time.
func isOwn(number protowire.Number, field []byte) bool {
	if number == labelsField {
		return slices.ContainsFunc(ownLabels, func(label []byte) bool { return bytes.Contains(field, label) })
	}
	if number == fieldsField {
		return bytes.Contains(field, []byte(fieldpath.Condition+" "))
	}
	return slices.Contains(ownFields, number)
}

func pack(object *pb.Object) *entry {
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(object) // It has been decoded, so it encodes.
	own, common := make([]byte, 0, 256), make([]byte, 0, len(encoded))
	for len(encoded) > 0 {
		number, _, size := protowire.ConsumeField(encoded)
		if field := encoded[:size]; isOwn(number, field) {
			own = append(own, field...)
		} else {
			common = append(common, field...)
		}
		encoded = encoded[size:]
	}
	return &entry{own: string(own), common: unique.Make(string(common))}
}

// borrow returns the same text as a substring of own, if it is there. An index can then use it as a key without keeping
// a copy in memory.
func (e *entry) borrow(text string) string {
	if at := strings.Index(e.own, text); at >= 0 {
		return e.own[at : at+len(text)]
	}
	return text
}

// unpacker remembers which entries are decoded.
type unpacker struct {
	recent []*entry
	// largestFamily is the most objects that one controller has had.
	largestFamily int
}

// fact returns an entry's fact, or nil for no entry.
func (u *unpacker) fact(e *entry) *pb.Object {
	if e == nil {
		return nil
	}
	if e.unpacked == nil {
		object := &pb.Object{}
		_ = proto.Unmarshal([]byte(e.own+e.common.Value()), object) // It decodes, since pack encoded it.
		u.remember(e, object)
	}
	return e.unpacked
}

// remember keeps a fact decoded. It drops a random other one to make room, and not the oldest, so that a repeated scan of
// slightly too many facts still finds most of them decoded.
func (u *unpacker) remember(e *entry, object *pb.Object) {
	e.unpacked = object
	if len(u.recent) < min(fewestUnpacked+u.largestFamily, mostUnpacked) {
		e.slot = len(u.recent)
		u.recent = append(u.recent, e)
		return
	}
	e.slot = rand.N(len(u.recent))
	u.recent[e.slot].unpacked = nil
	u.recent[e.slot] = e
}

// forget frees the place of a fact that has been replaced or removed.
func (u *unpacker) forget(e *entry) {
	if e.unpacked == nil {
		return
	}
	last := u.recent[len(u.recent)-1]
	last.slot, u.recent[e.slot] = e.slot, last
	u.recent = slices.Delete(u.recent, len(u.recent)-1, len(u.recent))
	e.unpacked = nil
}

func (u *unpacker) facts(entries map[*entry]struct{}) iter.Seq[*pb.Object] {
	return func(yield func(*pb.Object) bool) {
		for e := range entries {
			if !yield(u.fact(e)) {
				return
			}
		}
	}
}
