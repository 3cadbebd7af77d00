package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

const namespace = "bench"

// bench is one measure's cluster, and what runs on it.
type bench struct {
	*rig.Rig
	ctx context.Context
	// stops holds what is called at the end of the measure, last first.
	stops []func()
	// planner is set by startCentralServices.
	planner *rig.Process
}

// run starts `sexton run`, and waits until it is ready.
func (b *bench) run(kubeconfig string, flags ...string) (*rig.Process, error) {
	sexton, err := b.Binary.RunOn(b.ctx, b.Dir, kubeconfig, nil, append(flags, "--nats-listen", "127.0.0.1:0")...)
	if err == nil {
		b.stops = append(b.stops, sexton.Kill)
	}
	return sexton, err
}

// launch starts a process, without waiting until it is ready.
func (b *bench) launch(args ...string) (*rig.Process, error) {
	process, err := b.Binary.Launch(b.ctx, b.Dir, nil, args...)
	if process != nil {
		b.stops = append(b.stops, process.Kill)
	}
	return process, err
}

// proxy returns a kubeconfig whose requests see hook first, which may answer them itself.
func (b *bench) proxy(hook func(w http.ResponseWriter, r *http.Request) (answered bool)) (string, error) {
	apiServer, err := rig.ReverseProxy(b.Cluster.Config)
	if err != nil {
		return "", err
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !hook(w, r) {
			apiServer.ServeHTTP(w, r)
		}
	}))
	b.stops = append(b.stops, server.Close)
	path := filepath.Join(b.Dir, fmt.Sprint("proxy-", len(b.stops)))
	return path, rig.WriteKubeconfig(path, server.URL)
}

// isCounted reports whether a request is one of the API calls that the targets count: not an Event, a watch or a status.
func isCounted(r *http.Request) bool {
	return !strings.Contains(r.URL.Path, "/events") && r.URL.Query().Get("watch") == "" && !strings.HasSuffix(r.URL.Path, "/status")
}

// concurrently calls do n times, as many at once as the bare client does, and returns how long that took.
func concurrently(n int, do func(i int) error) (time.Duration, error) {
	began := time.Now()
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	err := group.Wait()
	return time.Since(began), err
}

// awaitWrites waits until the audit log has so many writes since a time, and returns when the last was finished.
func (b *bench) awaitWrites(verb, resource string, since time.Time, n int) (time.Time, error) {
	isOther := func(w sandbox.Write) bool {
		isOfKind := w.Verb == verb && w.Resource == resource && w.Subresource == ""
		return !isOfKind || w.Time.Before(since) || w.Code >= http.StatusMultipleChoices
	}
	deadline := time.Now().Add(10 * time.Minute)
	for time.Now().Before(deadline) && b.ctx.Err() == nil {
		time.Sleep(300 * time.Millisecond) // Reading the log takes processor time from what is being measured.
		writes, err := b.Cluster.Writes()
		if err != nil {
			return time.Time{}, err
		}
		writes = slices.DeleteFunc(writes, isOther)
		if len(writes) >= n {
			last := slices.MaxFunc(writes, func(a, b sandbox.Write) int { return a.Finished.Compare(b.Finished) })
			return last.Finished, nil
		}
	}
	return time.Time{}, errors.Join(fmt.Errorf("there were fewer than %d writes to %s", n, resource), b.ctx.Err())
}

// startCentralServices starts the bus, a planner and a gateway, and applies reapRule. It returns the flag that leads to the bus.
func (b *bench) startCentralServices() (busFlag string, gateway *rig.Process, err error) {
	nats, err := b.launch("serve", "nats", "--data-dir", b.Dir+"/bus", "--nats-listen", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	busFlag = "--nats=nats://" + nats.NATS
	if b.planner, err = b.launch("serve", "planner", busFlag); err != nil {
		return "", nil, err
	}
	gateway, err = b.launch("serve", "gateway", busFlag)
	return busFlag, gateway, errors.Join(err, b.kubectl(reapRule, "apply", "-f", "-"))
}

// awaitClient waits until a client command prints something.
func (b *bench) awaitClient(sexton *rig.Process, want string, args ...string) error {
	return rig.Eventually(b.ctx, func() error {
		if output := sexton.Client(b.ctx, args...); !strings.Contains(output.Stdout, want) {
			time.Sleep(200 * time.Millisecond) // A client takes processor time from what is being measured.
			return fmt.Errorf("sexton %v lacks %q: %s", args, want, output)
		}
		return nil
	})
}

func (b *bench) kubectl(stdin string, args ...string) error {
	_, err := b.Cluster.Kubectl(b.ctx, stdin, append([]string{"-n", namespace}, args...)...)
	return err
}

func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// spread gives the median of some figures, and their range.
func spread(format string, values []float64) string {
	return fmt.Sprintf(format+" ("+format+" to "+format+")", median(values), slices.Min(values), slices.Max(values))
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

func rounded(d time.Duration) string {
	return fmt.Sprintf("%.1f ms", float64(d)/float64(time.Millisecond))
}
