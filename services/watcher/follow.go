package watcher

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/sexton-dev/sexton/internal/backoff"
	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// installPoll is how soon a CRD is noticed. A rule applied straight after its CRD must be seen before the next push.
	installPoll = 500 * time.Millisecond
	watchLength = 5 * time.Minute
)

// follower keeps the facts of one kind in line with the cluster. It holds no objects, only fingerprints.
type follower struct {
	*Watcher
	kind    string
	term    *bus.Term
	account *account
	// known holds what the state stream has, by UID.
	known map[string]known
}

// busError ends the term, since known may no longer say what the stream has. Other errors affect one kind only.
type busError struct{ error }

func (e busError) Unwrap() error { return e.error }

func (f *follower) run(ctx context.Context) error {
	for failures := 1; ; failures++ {
		began := time.Now()
		err := f.listAndWatch(ctx)
		if _, fatal := errors.AsType[busError](err); fatal || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		if time.Since(began) > time.Minute {
			failures = 1
		}
		pause := backoff.Delay(failures, 100*time.Millisecond, 3*time.Second)
		if apierrors.IsNotFound(err) && f.kind == rules.RefreshKind {
			failures, pause, err = 0, installPoll, f.notInstalled(ctx)
		} else {
			err = f.broken(ctx, err)
		}
		if err != nil {
			return err
		}
		if !backoff.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

func (f *follower) notInstalled(ctx context.Context) error {
	if err := f.removeAllBut(ctx, nil); err != nil {
		return err
	}
	changed, err := f.account.set(ctx, &pb.KindState{Kind: f.kind, Synced: timestamppb.Now(), NotInstalled: true})
	if changed {
		f.Log.InfoContext(ctx, "the CRD is not installed, so only annotations apply; `sexton crds | kubectl apply -f -` installs it", "kind", f.kind)
	}
	return err
}

func (f *follower) broken(ctx context.Context, cause error) error {
	changed, err := f.account.set(ctx, &pb.KindState{Kind: f.kind, Problem: strings.ToValidUTF8(fmt.Sprintf("%.1000v", cause), "?")})
	if changed && !apierrors.IsResourceExpired(cause) {
		f.Log.WarnContext(ctx, "cannot follow this kind; trying again", "kind", f.kind, "error", cause)
	}
	return err
}

func (f *follower) listAndWatch(ctx context.Context) error {
	listed := map[string]bool{}
	version, err := f.Cluster.List(ctx, f.kind, "", "", func(page []runtime.Object) error {
		changes := make([]change, len(page))
		for i, object := range page {
			var err error
			if changes[i], err = f.observe(object, false); err != nil {
				return err
			}
			listed[changes[i].fact.GetRef().GetUid()] = true
		}
		return f.publish(ctx, changes)
	})
	if err != nil {
		return err
	}
	if err := f.removeAllBut(ctx, listed); err != nil {
		return err
	}
	for state := (&pb.KindState{Kind: f.kind, Synced: timestamppb.Now()}); ; {
		if version, err = f.watch(ctx, version, state); err != nil {
			return err
		}
	}
}

// watch follows one watch to its end, and returns the version to go on from.
func (f *follower) watch(ctx context.Context, version string, state *pb.KindState) (string, error) {
	length := watchLength + rand.N(watchLength)
	watching, stop := context.WithTimeout(ctx, length+time.Minute) // the server may have vanished without a word
	defer stop()
	began := time.Now()
	events, err := f.Cluster.Watch(watching, f.kind, version, length)
	if err != nil {
		return "", err
	}
	defer events.Stop()
	if _, err := f.account.set(ctx, state); err != nil {
		return "", busError{err}
	}

	// Events are slimmed and timed as they come, while earlier ones are being stored.
	changes := make(chan change, 512)
	var ended error
	go func() {
		defer close(changes)
		version, ended = f.receive(watching, events, version, changes)
	}()
	for first := range changes {
		batch := []change{first}
		for len(changes) > 0 && len(batch) < cap(changes) {
			batch = append(batch, <-changes)
		}
		if err := f.publish(ctx, batch); err != nil {
			return "", err
		}
	}
	if ended == nil && time.Since(began) < time.Second {
		// client-go answers a dropped connection with a watch that is closed at once.
		ended = errors.New("the watch ended as soon as it began")
	}
	return version, ended
}

func (f *follower) receive(ctx context.Context, events watch.Interface, version string, changes chan<- change) (string, error) {
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return "", apierrors.FromObject(event.Object)
		}
		object, err := meta.Accessor(event.Object)
		if err != nil {
			return "", err
		}
		if version = object.GetResourceVersion(); event.Type == watch.Bookmark {
			continue
		}
		seen, err := f.observe(event.Object, true)
		if err != nil {
			return "", err
		}
		seen.removed = event.Type == watch.Deleted
		select {
		case changes <- seen:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	return version, ctx.Err()
}
