// Package sourcekeys keeps and reads the record of when each key of a ConfigMap or a Secret was last edited.
//
// The record is in the source's fact, so a reader that skips versions of the fact still learns of every key that has been
// edited, even if it has its former value again. Where the record is incomplete, it says that any key may have been.
package sourcekeys

import (
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// MaxSources is how many sources are followed for one workload.
	MaxSources = 500
	// MaxKeys is how many keys a source may have for them to be told apart.
	MaxKeys = 256
	// MaxUsed is how many keys are told apart for one workload, in all its sources together.
	MaxUsed = 512

	// maxEdits bounds the edits in a record, and maxEdited the keys that they name. One edit may replace every key.
	maxEdits  = 32
	maxEdited = 2 * MaxKeys
)

// NoteEdits carries the record over from a source's former contents, and adds the edit between them if there is one. The
// new contents must have their dates already.
func NoteEdits(before, now *pb.Contents) {
	if now.GetByKey() == nil || now.GetChanged() == nil {
		return
	}
	edits := before.GetByKey().GetEdits()
	edit := &pb.KeyEdit{Serial: Serial(before.GetByKey()) + 1, Changed: now.GetChanged(), Dated: now.GetDated()}
	switch {
	case before.GetByKey() == nil || before.GetKeyId() != now.GetKeyId():
		now.ByKey.Edits = []*pb.KeyEdit{edit}
	case before.GetHash() == now.GetHash():
		now.ByKey.Edits = edits
	default:
		edit.Keys = differing(before.GetByKey(), now.GetByKey())
		now.ByKey.Edits = bounded(append(without(edits, edit.GetKeys()), edit))
	}
}

// differing returns the keys that have changed, come or gone, sorted.
func differing(before, now *pb.KeyHashes) []uint64 {
	all := slices.Concat(before.GetKeys(), now.GetKeys())
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(key uint64) bool { return Value(before, key) == Value(now, key) })
}

// without returns a copy of some edits from which some keys are taken out. An edit that had no others is left out.
func without(edits []*pb.KeyEdit, keys []uint64) (kept []*pb.KeyEdit) {
	for _, edit := range edits {
		rest := proto.CloneOf(edit)
		rest.Keys = slices.DeleteFunc(rest.Keys, func(key uint64) bool { return has(keys, key) })
		if len(rest.GetKeys()) > 0 || isOfAnyKey(edit) {
			kept = append(kept, rest)
		}
	}
	return kept
}

// bounded lets one edit of any key stand for the oldest edits, if there are too many.
func bounded(edits []*pb.KeyEdit) []*pb.KeyEdit {
	named := 0
	for i, edit := range slices.Backward(edits) {
		named += len(edit.GetKeys())
		if named > maxEdited || len(edits)-i > maxEdits {
			edit.Keys = nil
			return edits[i:]
		}
	}
	return edits
}

func isOfAnyKey(edit *pb.KeyEdit) bool { return len(edit.GetKeys()) == 0 }

func has(sorted []uint64, key uint64) bool {
	_, found := slices.BinarySearch(sorted, key)
	return found
}

// Value returns the hash of a key's value, or 0 if there is no such key.
func Value(hashes *pb.KeyHashes, key uint64) uint64 {
	if i, found := slices.BinarySearch(hashes.GetKeys(), key); found && i < len(hashes.GetValues()) {
		return hashes.GetValues()[i]
	}
	return 0
}

// Serial returns the serial of the last edit, or 0 if there has been none.
func Serial(hashes *pb.KeyHashes) uint64 {
	if edits := hashes.GetEdits(); len(edits) > 0 {
		return edits[len(edits)-1].GetSerial()
	}
	return 0
}

// LastEdit returns the last edit that may have been of one of some sorted keys, or nil.
func LastEdit(hashes *pb.KeyHashes, keys []uint64) *pb.KeyEdit {
	for _, edit := range slices.Backward(hashes.GetEdits()) {
		if isOfAnyKey(edit) || slices.ContainsFunc(edit.GetKeys(), func(key uint64) bool { return has(keys, key) }) {
			return edit
		}
	}
	return nil
}
