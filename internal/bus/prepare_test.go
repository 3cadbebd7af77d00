package bus_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/services"
)

func TestOnlyAStreamWhoseSettingsDifferIsUpdated(t *testing.T) {
	t.Parallel()
	options := bustest.StartListening(t)
	planner := bustest.Connect(t, options, services.Planner)
	js := bustest.JetStream(t, options)
	const updatePrefix = "$JS.API.STREAM.UPDATE."
	tap := bustest.NewTap(t, options, updatePrefix+"*")

	for _, step := range []struct {
		name      string
		retention time.Duration
		// edit is what an operator does to the state's settings first.
		edit func(*jetstream.StreamConfig)
		want []string
	}{
		{name: "a new store", retention: time.Hour},
		{name: "a second planner", retention: time.Hour},
		{
			name: "a limit that Sexton does not set", retention: time.Hour, want: []string{"SEXTON_STATE"},
			edit: func(config *jetstream.StreamConfig) { config.MaxMsgs = 10 },
		},
		{
			name: "a setting that Sexton needs", retention: time.Hour, want: []string{"SEXTON_STATE"},
			edit: func(config *jetstream.StreamConfig) { config.AllowAtomicPublish = false },
		},
		{
			name: "another retention", retention: time.Minute,
			want: []string{"SEXTON_STATE", "SEXTON_HISTORY", "SEXTON_LEDGER", "SEXTON_COPIES"},
		},
		{name: "that retention again", retention: time.Minute},
	} {
		if step.edit != nil {
			config := bustest.StreamInfo(t, js, "SEXTON_STATE").Config
			step.edit(&config)
			_, err := js.UpdateStream(t.Context(), config)
			must(t, err)
		}
		earlier := len(tap.Subjects(updatePrefix))
		must(t, planner.Prepare(t.Context(), bus.Layout{Retention: step.retention}))
		var got []string
		for _, subject := range tap.Subjects(updatePrefix)[earlier:] {
			got = append(got, strings.TrimPrefix(subject, updatePrefix))
		}
		if !slices.Equal(got, step.want) {
			t.Errorf("after %s, %v are updated, want %v", step.name, got, step.want)
		}
	}
}
