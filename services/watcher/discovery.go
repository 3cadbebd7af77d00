package watcher

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/support/backoff"
)

const (
	// installPoll is how soon a CRD is noticed. A rule applied straight after its CRD must be seen before the next push.
	installPoll = 500 * time.Millisecond
	// discoveryPoll is how soon any other change of what is served, or of a schema, is noticed.
	discoveryPoll = 5 * time.Second
	// schemaLag is how long a new CRD's schema gets to be published. An extension server may never publish one.
	schemaLag = 3 * time.Second
)

// installs waits for kinds to be served. Kinds of one API version share a poll.
type installs struct {
	cluster *kube.Cluster

	mu   sync.Mutex
	seen map[string]sighting
}

type sighting struct {
	// at is in the future while the API server asks to be spared.
	at     time.Time
	served []kube.APIResource
}

// await returns when it is worth asking for the kind again.
func (i *installs) await(ctx context.Context, kind kinds.Kind) {
	for until := time.Now().Add(discoveryPoll); time.Now().Before(until) && backoff.Sleep(ctx, installPoll); {
		if slices.ContainsFunc(i.served(ctx, kind.APIVersion), func(r kube.APIResource) bool { return r.Kind == kind }) {
			return
		}
	}
	i.mu.Lock()
	spared := time.Until(i.seen[kind.APIVersion].at)
	i.mu.Unlock()
	backoff.Sleep(ctx, spared)
}

func (i *installs) served(ctx context.Context, apiVersion string) []kube.APIResource {
	i.mu.Lock()
	last := i.seen[apiVersion]
	due := time.Since(last.at) >= installPoll/2
	if due {
		i.seen[apiVersion] = sighting{at: time.Now()}
	}
	i.mu.Unlock()
	if due {
		var err error // The full look-up that follows reports errors.
		last.served, err = i.cluster.Served(ctx, apiVersion)
		i.mu.Lock()
		defer i.mu.Unlock()
		i.seen[apiVersion] = sighting{at: time.Now().Add(kube.RetryAfter(err)), served: last.served}
	}
	return last.served
}

var errSchemaChanged = errors.New("the kind's version or schema has changed")

// pathCheck compares the paths that rules name with the schema of a kind.
type pathCheck struct {
	cluster *kube.Cluster
	task    task
	// served is the version that is followed.
	served kinds.Kind

	// address is where the schema was read, and mismatches what it showed, by the field's key.
	address    string
	found      bool
	mismatches map[string]string
}

// first returns the key of each field, with why it cannot be read if it cannot.
func (p *pathCheck) first(ctx context.Context) (map[string]string, error) {
	for until := time.Now().Add(schemaLag); ; {
		problems, err := p.problems(ctx)
		if err != nil || p.found || !p.needed() || time.Now().After(until) || !backoff.Sleep(ctx, installPoll/2) {
			return problems, err
		}
	}
}

// awaitChange returns once the fields' problems are no longer these.
func (p *pathCheck) awaitChange(ctx context.Context, known map[string]string) error {
	var refusals kube.Listener
	for ctx = refusals.Listen(ctx); backoff.Sleep(ctx, max(discoveryPoll, refusals.Remaining())); {
		if !p.needed() {
			continue
		}
		if p.served != p.task.kind { // the version that the rule asks for may have come
			p.cluster.Forget(p.task.kind)
			if resource, err := p.cluster.Resolve(ctx, p.task.kind); err == nil && resource.Kind != p.served {
				return errSchemaChanged
			}
		}
		if problems, err := p.problems(ctx); err == nil && p.found && !maps.Equal(problems, known) {
			return errSchemaChanged
		}
	}
	return ctx.Err()
}

func (p *pathCheck) problems(ctx context.Context) (map[string]string, error) {
	if err := p.readSchema(ctx); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("reading its schema: %w", err)
	}
	problems := map[string]string{}
	for _, field := range p.task.fields {
		problems[field.Key] = p.mismatches[field.Key]
		if !field.ReadableAt(p.served.APIVersion) {
			problems[field.Key] = p.otherVersion(field)
		}
	}
	return problems, nil
}

func (p *pathCheck) otherVersion(field fieldpath.Field) string {
	if field.APIVersion == p.task.kind.APIVersion {
		return fmt.Sprintf("the cluster serves this kind as %s, not as %s", p.served.APIVersion, field.APIVersion)
	}
	return fmt.Sprintf("this kind is watched as %s for another rule, so %s cannot be read; use one version in both", p.served.APIVersion, field.APIVersion)
}

func (p *pathCheck) needed() bool {
	return slices.ContainsFunc(p.task.fields, fieldpath.Field.FromUser)
}

func (p *pathCheck) readSchema(ctx context.Context) error {
	if !p.needed() {
		return nil
	}
	address, err := p.cluster.SchemaAddress(ctx, p.served.APIVersion)
	if err != nil || address == p.address {
		return err
	}
	var schema fieldpath.Schema
	if address != "" {
		if schema, err = p.cluster.Schema(ctx, address, p.served); err != nil {
			return err
		}
	}
	p.address, p.found, p.mismatches = address, schema.Root != nil, map[string]string{}
	for _, field := range p.task.fields {
		if err := schema.Check(field); err != nil && field.FromUser() {
			p.mismatches[field.Key] = fmt.Sprintf("%.500v", err)
		}
	}
	return nil
}
