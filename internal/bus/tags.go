package bus

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// tagExpired is the type of a tag's removal. A release that knows of none skips an event of an unknown type, but would
	// make a dead letter of a removal that it cannot place.
	tagExpired = "dev.sexton.tag.expired.v1"

	// ExpiredTags is the source of the cursor that says how far tags have expired. None of them was written later.
	ExpiredTags = "expired tags"
	// MaxExpiry is how many tags can be removed at once.
	MaxExpiry = maxBatch - 1
)

// ExpireTags removes the tags that have these revisions, and moves that cursor. If one of them has been written since,
// or the term is over, it does nothing and reports false. So it does no harm even if it is delivered late.
func (t *Term) ExpireTags(ctx context.Context, revisions map[string]uint64, upTo time.Time) (removed bool, err error) {
	batch := []Event{{Data: &pb.Cursor{Source: ExpiredTags, Time: timestamppb.New(upTo)}}}
	var unchanged []nats.Header
	for image, revision := range revisions {
		removal := &pb.Removed{Record: &pb.Removed_TagImage{TagImage: image}}
		batch, unchanged = append(batch, Event{Data: removal}), append(unchanged, expecting(subjectOf(removal), revision))
	}
	t.writing.Lock()
	defer t.writing.Unlock()
	if err := t.since.confirm(ctx); err != nil {
		return false, err
	}
	if err = t.putFenced(ctx, batch, unchanged...); isConflict(err) {
		return false, nil
	}
	return err == nil, err
}
