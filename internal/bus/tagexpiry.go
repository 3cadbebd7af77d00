package bus

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// tagExpired is the event type of a tag's removal. It is a type of its own for the sake of earlier releases, which skip
	// an event of an unknown type but would make a dead letter of a removal that they cannot place.
	tagExpired = "dev.sexton.tag.expired.v1"

	// ExpiredTags is the source of the cursor that says how far tags have expired. No tag that has expired was written
	// after the cursor's time.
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
		subject, err := subjectOf(removal)
		if err != nil {
			return false, err
		}
		batch = append(batch, Event{Data: removal})
		unchanged = append(unchanged, expecting(subject, revision))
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
