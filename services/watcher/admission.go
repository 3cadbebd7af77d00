package watcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/sexton-dev/sexton/deploy"
	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// admissionRecheck is how soon the watcher looks again at a cluster that serves no admission policies or does not show them.
	admissionRecheck = time.Minute
	// admissionWatch is how long a watch of the policies lasts.
	admissionWatch = 10 * time.Minute
	// admissionTimeout bounds one look, since refreshes wait for the first.
	admissionTimeout = 10 * time.Second
)

// admissionFollower publishes whether Sexton's admission policy and its binding are installed. Whether they are in force is
// for the restarter to find out.
type admissionFollower struct {
	*Watcher
	states *kindStates
	// published is what the cluster's record says, and versions identifies the objects that it is about.
	published *pb.AdmissionPolicy
	versions  []string
}

// listedKind is what one list of policies or of bindings has shown of Sexton's.
type listedKind struct {
	resource        kube.Resource
	resourceVersion string
	// versions has the UID and the generation of each object.
	versions []string
}

func (f *admissionFollower) run(ctx context.Context) error {
	for failures := 0; ctx.Err() == nil; {
		listed, err := f.list(ctx)
		if err != nil && !kube.IsNotServed(err) && f.Cluster.Down(ctx) { // Such an API server's refusals say nothing.
			backoff.Sleep(ctx, max(installPoll, kube.RetryAfter(err)))
			continue
		}
		if err := f.publish(ctx, listed, err); err != nil {
			return err
		}
		if err == nil {
			err = f.awaitChange(ctx, listed)
		}
		switch {
		case err == nil:
			failures = 0
		case kube.IsNotServed(err):
			backoff.Sleep(ctx, admissionRecheck)
		default:
			failures++
			backoff.Sleep(ctx, max(backoff.Delay(failures, time.Second, admissionRecheck), kube.RetryAfter(err)))
		}
	}
	return ctx.Err()
}

// list returns the policies, and then the bindings. After an error it returns the kinds that it has found served.
func (f *admissionFollower) list(ctx context.Context) (all []listedKind, err error) {
	ctx, cancel := context.WithTimeout(ctx, admissionTimeout)
	defer cancel()
	for _, kind := range []kinds.Kind{kinds.AdmissionPolicy, kinds.AdmissionBinding} {
		var listed listedKind
		if listed.resource, err = f.Cluster.Resolve(ctx, kind); err != nil {
			return all, err
		}
		listed.resourceVersion, err = f.Cluster.List(ctx, kube.Listing{
			Resource: listed.resource,
			Selector: deploy.AdmissionLabels,
			Begin:    func() { listed.versions = nil },
			Each: func(object runtime.Object) error {
				found, _ := object.(metav1.Object) // The decoder makes no other kind of object.
				listed.versions = append(listed.versions, fmt.Sprint(found.GetUID(), " ", found.GetGeneration()))
				return nil
			},
		})
		all = append(all, listed)
		if err != nil {
			f.Cluster.Forget(kind) // An upgrade may have moved it to another version.
			return all, err
		}
	}
	return all, nil
}

// publish stores what a list has shown, if that is news. A list that fails for a passing cause takes back nothing.
func (f *admissionFollower) publish(ctx context.Context, listed []listedKind, err error) error {
	state := &pb.AdmissionPolicy{}
	if len(listed) > 0 {
		state.Served = listed[0].resource.Kind.APIVersion
	}
	var versions []string
	switch {
	case kube.IsNotServed(err):
	case apierrors.IsForbidden(err):
		state.Problem = "the watcher may not list admission policies and their bindings"
	case err != nil && f.published != nil:
		return nil
	case err != nil:
		state.Problem = "the admission policies cannot be listed: " + problemOf(err)
	case len(listed[0].versions) > 0 && len(listed[1].versions) > 0:
		versions = slices.Concat(listed[0].versions, listed[1].versions)
		state.Installed = f.published.GetInstalled()
		if !slices.Equal(versions, f.versions) {
			state.Installed = timestamppb.New(f.Cluster.Now())
		}
	}
	if f.published != nil && proto.Equal(state, f.published) {
		return nil
	}
	f.published, f.versions = state, versions
	return f.states.setAdmission(ctx, state)
}

// awaitChange returns once any policy or binding has changed, or a watch has ended.
func (f *admissionFollower) awaitChange(ctx context.Context, listed []listedKind) error {
	var events [2]<-chan watch.Event
	for i, kind := range listed {
		watcher, err := f.Cluster.Watch(ctx, kind.resource, kind.resourceVersion, admissionWatch)
		if err != nil {
			return err
		}
		defer watcher.Stop()
		events[i] = watcher.ResultChan()
	}
	began := time.Now()
	for {
		var event watch.Event
		select {
		case event = <-events[0]:
		case event = <-events[1]:
		case <-ctx.Done():
			return ctx.Err()
		}
		if hasEnded := event.Type == "" || event.Type == watch.Error; hasEnded && time.Since(began) < time.Second {
			return errors.New("the watch has ended at once")
		}
		if event.Type != watch.Bookmark {
			return nil
		}
	}
}

// setAdmission publishes what is known of the admission policy.
func (k *kindStates) setAdmission(ctx context.Context, state *pb.AdmissionPolicy) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.cluster.Admission = state
	return k.term.Put(ctx, bus.Event{Data: k.cluster})
}
