package sourcekeys_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/model/sourcekeys"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// edited returns contents with some values, which were last changed at a second.
func edited(before *pb.Contents, values map[uint64]uint64, second int64) *pb.Contents {
	at := timestamppb.New(time.Unix(second, 0))
	now := &pb.Contents{Hash: fmt.Sprint(values), Changed: at, Dated: at, ByKey: &pb.KeyHashes{Keys: slices.Sorted(maps.Keys(values))}}
	for _, key := range now.GetByKey().GetKeys() {
		now.ByKey.Values = append(now.ByKey.Values, values[key])
	}
	sourcekeys.NoteEdits(before, now)
	return now
}

// editRange changes a range of keys, and removes the next one. A wide range takes the place of all former keys.
func editRange(values map[uint64]uint64, lastEdits map[uint64]int64, first, width uint64, second int64) {
	for key := range values {
		if width > sourcekeys.MaxKeys/2 || key == first+width {
			delete(values, key)
			lastEdits[key] = second
		}
	}
	for key := first; key < first+width; key++ {
		values[key], lastEdits[key] = uint64(second), second
	}
}

// fits reports whether an edit has a key's true date. One of any key may have a later one.
func fits(edit *pb.KeyEdit, second int64) bool {
	dated := edit.GetChanged().GetSeconds()
	return dated == second || dated > second && len(edit.GetKeys()) == 0
}

func TestTheRecordIsBoundedAndNeverDatesAKeyTooEarly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values, lastEdits := map[uint64]uint64{}, map[uint64]int64{}
		contents := &pb.Contents{Hash: fmt.Sprint(values), ByKey: &pb.KeyHashes{}}
		width, edits := rapid.SampledFrom([]uint64{1, 3, 200}).Draw(t, "width"), rapid.Int64Range(1, 60).Draw(t, "edits")
		for second := int64(1); second <= edits; second++ {
			first := width * rapid.Uint64Range(0, 50).Draw(t, "first")
			editRange(values, lastEdits, first, width, second)
			contents = edited(contents, values, second)
		}
		record := contents.GetByKey()
		if size := proto.Size(record); size > 10<<10 || sourcekeys.Serial(record) != uint64(edits) {
			t.Fatalf("after %d edits it has %d bytes and the serial %d", edits, size, sourcekeys.Serial(record))
		}
		for key, second := range lastEdits {
			if edit := sourcekeys.LastEdit(record, []uint64{key}); !fits(edit, second) {
				t.Fatalf("key %d was edited at %d, and has %v", key, second, edit)
			}
		}
	})
}

func TestAKeyThatKeepsChangingDoesNotPushTheOthersOut(t *testing.T) {
	contents := edited(&pb.Contents{ByKey: &pb.KeyHashes{}}, map[uint64]uint64{1: 1}, 1)
	for second := range int64(1000) {
		contents = edited(contents, map[uint64]uint64{1: 1, 2: uint64(second + 1)}, second+2)
	}
	record := contents.GetByKey()
	if sourcekeys.LastEdit(record, []uint64{1}).GetSerial() != 1 || sourcekeys.LastEdit(record, []uint64{3}) != nil {
		t.Errorf("got %v", record)
	}
}
