package watcher

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/support/backoff"
)

// schemaLag is how long a new CRD's schema gets to be published. An extension server may never publish one.
const schemaLag = 3 * time.Second

var errSchemaChanged = errors.New("the kind's version or schema has changed")

// schemaCheck compares the paths that rules name with the schema of a kind.
type schemaCheck struct {
	cluster *kube.Cluster
	spec    watchSpec
	// served is the version that is watched. It differs from the spec's if the cluster does not serve that one.
	served kinds.Kind

	// address is where the schema was last read. It changes whenever the schema does.
	address string
	// found is set if the kind has a schema there.
	found bool
	// mismatches says why a path does not fit that schema, by the field's key.
	mismatches map[string]string
}

// problems returns the key of each field, with the reason why it cannot be read, or "" if it can.
func (s *schemaCheck) problems(ctx context.Context) (map[string]string, error) {
	if err := s.readSchema(ctx); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("reading its schema: %w", err)
	}
	problems := map[string]string{}
	for _, field := range s.spec.fields {
		if field.ReadableAt(s.served.APIVersion) {
			problems[field.Key] = s.mismatches[field.Key]
		} else {
			problems[field.Key] = s.versionProblem(field)
		}
	}
	return problems, nil
}

// firstProblems is like problems, but waits up to schemaLag for a schema that is needed and not there.
func (s *schemaCheck) firstProblems(ctx context.Context) (map[string]string, error) {
	deadline := time.Now().Add(schemaLag)
	for {
		problems, err := s.problems(ctx)
		if err != nil || s.found || !s.hasUserPaths() {
			return problems, err
		}
		if time.Now().After(deadline) || !backoff.Sleep(ctx, installPoll/2) {
			return problems, nil
		}
	}
}

// awaitChange returns errSchemaChanged once the served version or the fields' problems are no longer what they were.
func (s *schemaCheck) awaitChange(ctx context.Context, before map[string]string) error {
	var retryAfter kube.Listener
	ctx = retryAfter.Listen(ctx)
	for backoff.Sleep(ctx, max(discoveryPoll, retryAfter.Remaining())) {
		if !s.hasUserPaths() {
			continue
		}
		if s.versionChanged(ctx) {
			return errSchemaChanged
		}
		if problems, err := s.problems(ctx); err == nil && s.found && !maps.Equal(problems, before) {
			return errSchemaChanged
		}
	}
	return ctx.Err()
}

// versionChanged reports whether another version is now to be watched, as when the one that a rule asks for has come.
func (s *schemaCheck) versionChanged(ctx context.Context) bool {
	if s.served == s.spec.kind {
		return false
	}
	s.cluster.Forget(s.spec.kind)
	resource, err := s.cluster.Resolve(ctx, s.spec.kind)
	return err == nil && resource.Kind != s.served
}

// versionProblem says why a field cannot be read at the version that is watched.
func (s *schemaCheck) versionProblem(field fieldpath.Field) string {
	if field.APIVersion == s.spec.kind.APIVersion {
		return fmt.Sprintf("the cluster serves this kind as %s, not as %s", s.served.APIVersion, field.APIVersion)
	}
	return fmt.Sprintf("this kind is watched as %s for another rule, so %s cannot be read; use one version in both",
		s.served.APIVersion, field.APIVersion)
}

// hasUserPaths reports whether a user wrote any of the paths. Sexton's own paths need no check.
func (s *schemaCheck) hasUserPaths() bool {
	return slices.ContainsFunc(s.spec.fields, fieldpath.Field.FromUser)
}

// readSchema checks the paths again if the schema has changed.
func (s *schemaCheck) readSchema(ctx context.Context) error {
	if !s.hasUserPaths() {
		return nil
	}
	address, err := s.cluster.SchemaAddress(ctx, s.served.APIVersion)
	if err != nil || address == s.address {
		return err
	}
	var schema fieldpath.Schema
	if address != "" {
		if schema, err = s.cluster.Schema(ctx, address, s.served); err != nil {
			return err
		}
	}
	s.address = address
	s.found = schema.Root != nil
	s.mismatches = map[string]string{}
	for _, field := range s.spec.fields {
		if err := schema.Check(field); err != nil && field.FromUser() {
			s.mismatches[field.Key] = fmt.Sprintf("%.500v", err)
		}
	}
	return nil
}
