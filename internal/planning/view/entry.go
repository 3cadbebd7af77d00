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

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// unpackedFacts is how many facts a view keeps decoded: enough for the pods of a DaemonSet on 5,000 nodes.
const unpackedFacts = 6000

// entry holds one fact. Decoded, a pod's takes 3 kB, so it is kept encoded and decoded when it is asked for.
type entry struct {
	// own holds the fields that tell replicas apart, and common the rest. Together they are the encoded fact.
	own    string
	common unique.Handle[string]
	// unpacked is set while the fact is among the recently used.
	unpacked *pb.Object
}

var ownFields = func() map[protowire.Number]bool {
	fields := (&pb.Object{}).ProtoReflect().Descriptor().Fields()
	return map[protowire.Number]bool{
		fields.ByName("ref").Number(): true, fields.ByName("resource_version").Number(): true, fields.ByName("created").Number(): true,
		fields.ByName("opt_in_changed").Number(): true, fields.ByName("deleted").Number(): true, fields.ByName("fields_version").Number(): true,
		fields.ByName("ready_since").Number(): true,
	}
}()

// ownLabels are those that Kubernetes gives each pod of a StatefulSet or an indexed Job. Each label is a field of its own.
var (
	ownLabels   = [][]byte{[]byte("statefulset.kubernetes.io/pod-name"), []byte("apps.kubernetes.io/pod-index"), []byte("batch.kubernetes.io/job-completion-index")}
	labelsField = (&pb.Object{}).ProtoReflect().Descriptor().Fields().ByName("labels").Number()
)

func pack(object *pb.Object) *entry {
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(object) // it has been decoded, so it encodes
	own, common := make([]byte, 0, 256), make([]byte, 0, len(encoded))
	for len(encoded) > 0 {
		number, _, size := protowire.ConsumeField(encoded)
		if ownFields[number] || number == labelsField && slices.ContainsFunc(ownLabels, func(label []byte) bool { return bytes.Contains(encoded[:size], label) }) {
			own = append(own, encoded[:size]...)
		} else {
			common = append(common, encoded[:size]...)
		}
		encoded = encoded[size:]
	}
	return &entry{own: string(own), common: unique.Make(string(common))}
}

// borrow returns a string of the fact's ref as a part of own, so that an index keeps no copy.
func (e *entry) borrow(text string) string {
	if at := strings.Index(e.own, text); at >= 0 {
		return e.own[at : at+len(text)]
	}
	return text
}

// unpacker remembers which entries are decoded.
type unpacker struct {
	recent []*entry
}

// fact returns an entry's fact, or nil for no entry.
func (u *unpacker) fact(e *entry) *pb.Object {
	if e == nil {
		return nil
	}
	if e.unpacked == nil {
		object := &pb.Object{}
		_ = proto.Unmarshal([]byte(e.own+e.common.Value()), object) // pack encoded it
		u.remember(e, object)
	}
	return e.unpacked
}

// remember makes room at random, so that a scan which is a little too large still finds most facts decoded.
func (u *unpacker) remember(e *entry, object *pb.Object) {
	if e.unpacked = object; len(u.recent) < unpackedFacts {
		u.recent = append(u.recent, e)
		return
	}
	i := rand.N(len(u.recent))
	u.recent[i].unpacked, u.recent[i] = nil, e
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
