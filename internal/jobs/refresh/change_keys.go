package refresh

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/sourcekeys"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file decides whether a change of a source was one of the keys that count. Only a change of the whole source is ever
// looked into, so a change of which keys count causes nothing by itself.

// finding is what a look at one source has shown.
type finding struct {
	news       change
	hasChanged bool
	// contents is what the track is to remember.
	contents *pb.Contents
}

// look compares a source with what the track remembers of it, which is nil the first time.
func (f changeFollower) look(source string, fact *pb.Object, former *pb.Contents) finding {
	now, usedBefore := fact.GetContents(), former.GetByKey().GetUsed()
	// The hashes of all keys would make a case too large.
	found := finding{contents: &pb.Contents{
		Hash: now.GetHash(), KeyId: now.GetKeyId(), Changed: now.GetChanged(), Dated: now.GetDated(), Keys: now.GetKeys(),
	}}
	found.news, found.hasChanged = f.compare(source, fact, former)
	keys := f.in.optIn().countedKeys(f.keys, fact).GetKeys()
	if keys == nil {
		found.hasChanged = found.hasChanged || f.wasPassedOverTooSoon(usedBefore, now)
		return found
	}
	used := f.summarize(now.GetByKey(), keys)
	found.contents.ByKey = &pb.KeyHashes{Used: used}
	switch {
	case !found.hasChanged:
		used.PassedOver = usedBefore.GetPassedOver()
	case former == nil:
		found.news = changeOfKeys(source, sourcekeys.LastEdit(now.GetByKey(), keys), used)
		found.hasChanged = f.isAfter(found.news.made, f.track.use.since)
	case usedBefore != nil && usedBefore.GetKeys() == used.GetKeys():
		found.news, found.hasChanged = compareKeys(source, fact, keys, usedBefore, used)
		used.PassedOver = !found.hasChanged
	default:
		// Other keys counted at the last look, and the change may have come while they did. So it counts as a whole.
	}
	return found
}

// compareKeys tells whether some keys of a changed source are among those that have changed.
func compareKeys(source string, fact *pb.Object, keys []uint64, before, now *pb.UsedKeys) (news change, hasChanged bool) {
	edit := sourcekeys.LastEdit(fact.GetContents().GetByKey(), keys)
	news = changeOfKeys(source, edit, now)
	// A source that is made again counts its edits anew.
	isMadeAgain := now.GetSerial() <= before.GetSerial()
	if edit != nil && (isMadeAgain || edit.GetSerial() > before.GetSerial()) {
		return news, true
	}
	news.seen = later(fact.GetOptInChanged().AsTime(), news.made)
	news.made = news.seen
	return news, now.GetValues() != before.GetValues()
}

// changeOfKeys has the dates of an edit, which may be nil, and a hash that edits of other keys leave as it is.
func changeOfKeys(source string, edit *pb.KeyEdit, used *pb.UsedKeys) change {
	return change{
		source: source,
		hash:   strconv.FormatUint(used.GetValues(), 16),
		seen:   edit.GetChanged().AsTime(),
		made:   edit.GetDated().AsTime(),
	}
}

// wasPassedOverTooSoon reports whether the last edit caused no reload although all keys counted when it was made. The
// planner may hear of an edit before it hears of a switch that came first.
func (f changeFollower) wasPassedOverTooSoon(before *pb.UsedKeys, now *pb.Contents) bool {
	hasSwitched := !f.keys.onlyUsed && f.keys.since.After(before.GetChosen().AsTime())
	return before.GetPassedOver() && hasSwitched && f.isAfter(now.GetDated().AsTime(), f.keys.since)
}

// summarize reduces some keys of a source to what a track remembers of them.
func (f changeFollower) summarize(hashes *pb.KeyHashes, keys []uint64) *pb.UsedKeys {
	var values []uint64
	for _, key := range keys {
		values = append(values, sourcekeys.Value(hashes, key))
	}
	return &pb.UsedKeys{
		Keys:   hashOf(keys),
		Values: hashOf(values),
		Serial: sourcekeys.Serial(hashes),
		Chosen: timestamppb.New(f.keys.since),
	}
}

func hashOf(numbers []uint64) uint64 {
	var encoded []byte
	for _, number := range numbers {
		encoded = binary.BigEndian.AppendUint64(encoded, number)
	}
	sum := sha256.Sum256(encoded)
	return binary.BigEndian.Uint64(sum[:])
}
