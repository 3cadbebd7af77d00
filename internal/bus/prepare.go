package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/version"
)

// oldestServer is the first release of nats-server with atomic batches.
var oldestServer = version.MajorMinor(2, 12)

// ErrTooOld means that the server lacks what Sexton needs. An old server ignores the settings that it does not know.
var ErrTooOld = errors.New("NATS is too old")

func (b *Bus) checkVersion() error {
	found := b.conn.ConnectedServerVersion()
	if running, err := version.ParseGeneric(found); err == nil && running.LessThan(oldestServer) {
		return fmt.Errorf("%w: upgrade nats-server %s to %s or later, or use the embedded bus", ErrTooOld, found, oldestServer)
	}
	return nil
}

// streamInfos holds the streams that exist, by name.
type streamInfos map[string]*jetstream.StreamInfo

// existingStreams returns those of the layout's streams that exist. It fails if one has another format.
func (b *Bus) existingStreams(ctx context.Context) (streamInfos, error) {
	existing := streamInfos{}
	for _, config := range (Layout{}).streams() {
		stream, err := b.stream(ctx, config.Name)
		if err == nil {
			existing[config.Name] = stream.CachedInfo()
		} else if !IsMissing(err) {
			return nil, err
		}
	}
	return existing, nil
}

// isUnfinished reports whether a stream is what an earlier release left on a server that was too old to keep metadata.
func isUnfinished(found jetstream.StreamConfig) bool {
	return found.Metadata[FormatKey] == "" && slices.ContainsFunc(Layout{}.streams(), func(own jetstream.StreamConfig) bool {
		return own.Name == found.Name && own.Description == found.Description
	})
}

// complete fills in the number of replicas, if the operator has not chosen one.
func (b *Bus) complete(layout Layout) Layout {
	if layout.Replicas == 0 {
		layout.Replicas = 1
		if b.isClustered() {
			layout.Replicas = 3
		}
	}
	return layout
}

// Prepare creates or updates the streams. Only the planner calls it.
func (b *Bus) Prepare(ctx context.Context, layout Layout) error {
	existing, err := b.existingStreams(ctx)
	if err != nil {
		return err
	}
	layout = b.complete(layout)
	budget, err := b.findBudget(ctx, layout, existing)
	if err != nil {
		return err
	}
	for _, config := range layout.streams() {
		info := existing[config.Name]
		if err := b.prepareStream(ctx, layout.fit(config, budget, info), info); err != nil {
			return err
		}
	}
	return b.resumeHistory(ctx)
}

// fit completes a stream's configuration. existing may be nil.
func (l Layout) fit(config jetstream.StreamConfig, budget budget, existing *jetstream.StreamInfo) jetstream.StreamConfig {
	config.Replicas = l.Replicas
	config.Metadata = map[string]string{FormatKey: Format}
	if config.Name == stateStream {
		config.Metadata[removalKey] = min(max(l.Retention, shortestRemoval), longestRemoval).String()
	}
	if share, budgeted := shares[config.Name]; budgeted {
		config.MaxBytes = budget.limit(share, usageOf(existing))
	}
	if config.Name == stateStream && config.MaxBytes > 0 {
		// A full state must refuse new records and not drop old ones, since the oldest may be a pause.
		config.Discard = jetstream.DiscardNew
	}
	if existing != nil {
		config.Storage = existing.Config.Storage
		if resumedAt(existing.Config) != nil {
			config.Sources = existing.Config.Sources
		}
	}
	return config
}

// longestWindow matches the error in which a server tells its limit on the window for duplicates. It tells that in no other
// way.
var longestWindow = regexp.MustCompile(`duplicates window can not be larger th[ae]n server limit of (\S+)`)

// prepareStream creates or updates a stream. It settles for less where a limit of the server or of the account forbids what
// is asked.
func (b *Bus) prepareStream(ctx context.Context, config jetstream.StreamConfig, existing *jetstream.StreamInfo) error {
	err := b.applyStream(ctx, config, existing)
	if err == nil {
		return nil
	}
	if match := longestWindow.FindStringSubmatch(err.Error()); match != nil {
		if window, err := time.ParseDuration(match[1]); err == nil && window < config.Duplicates {
			config.Duplicates = window
			return b.prepareStream(ctx, config, existing)
		}
	}
	tooLarge := lacksRoom(err) || errorCode(err) == codeStreamTooLarge
	switch {
	case tooLarge && existing == nil && config.Storage == jetstream.MemoryStorage:
		config.Storage = jetstream.FileStorage
		return b.prepareStream(ctx, config, existing)
	case tooLarge && existing != nil && config.MaxBytes > usageOf(existing).limit:
		b.log.WarnContext(ctx, "NATS has no room for a stream's part of the budget, so it keeps its limit; lower --storage, or add room",
			"stream", config.Name, "error", err)
		config.MaxBytes = usageOf(existing).limit
		return b.prepareStream(ctx, config, existing)
	case tooLarge && existing != nil: // A full account refuses every change, and the stream works as it is.
		b.log.WarnContext(ctx, "NATS is too full to change a stream, so it keeps its settings", "stream", config.Name, "error", err)
		return nil
	default:
		return fmt.Errorf("creating stream %s: %w", config.Name, b.explain(opening, err))
	}
}

// applyStream gives a stream its settings, and sends no update that would change nothing. Every planner prepares the
// streams, and updates of the state and of history at once are a data race in nats-server. Planners that start together
// with new settings can still cause it. That does no harm, since the settings that the server reads unlocked never change.
func (b *Bus) applyStream(ctx context.Context, config jetstream.StreamConfig, existing *jetstream.StreamInfo) error {
	if existing == nil {
		// If another planner has just created the stream, the name counts as in use only if its settings differ.
		_, err := b.js.CreateStream(ctx, config)
		if !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return err
		}
	} else if hasSettings(existing.Config, config) {
		return nil
	}
	_, err := b.js.CreateOrUpdateStream(ctx, config)
	return err
}

// hasSettings reports whether a stream is as wanted, apart from what the server fills in. Any window for duplicates will do
// where Sexton asks for none.
func hasSettings(found, wanted jetstream.StreamConfig) bool {
	const unlimited = -1
	wanted.MaxConsumers = cmp.Or(wanted.MaxConsumers, unlimited)
	wanted.MaxMsgs = cmp.Or(wanted.MaxMsgs, unlimited)
	wanted.MaxBytes = cmp.Or(wanted.MaxBytes, unlimited)
	wanted.MaxMsgsPerSubject = cmp.Or(wanted.MaxMsgsPerSubject, unlimited)
	wanted.MaxMsgSize = cmp.Or(wanted.MaxMsgSize, unlimited)
	wanted.Duplicates = cmp.Or(wanted.Duplicates, found.Duplicates)
	found.Metadata = maps.Clone(found.Metadata)
	maps.DeleteFunc(found.Metadata, func(key, _ string) bool { return strings.HasPrefix(key, "_nats.") })
	return reflect.DeepEqual(found, wanted)
}
