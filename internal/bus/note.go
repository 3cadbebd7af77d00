package bus

import (
	"context"
	"net/url"

	"github.com/nats-io/nats.go"
)

// noteHeader carries an operator's reason along with a question to a service.
const noteHeader = "Sexton-Note"

type noteKey struct{}

// WithNote has AskService pass an operator's reason on to the service, for its entry in the ledger.
func WithNote(ctx context.Context, note string) context.Context {
	return context.WithValue(ctx, noteKey{}, note)
}

// Note returns the reason that came with the question which a service is answering, or "".
func Note(ctx context.Context) string {
	note, _ := ctx.Value(noteKey{}).(string)
	return note
}

func noteHeaderOf(ctx context.Context) nats.Header {
	if Note(ctx) == "" {
		return nil
	}
	return nats.Header{noteHeader: {escapeHeader(Note(ctx))}}
}

func withNoteOf(ctx context.Context, question *nats.Msg) context.Context {
	note, _ := url.PathUnescape(question.Header.Get(noteHeader)) // one that is malformed is none
	return WithNote(ctx, note)
}
