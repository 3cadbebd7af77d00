package watchspec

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

const (
	// schemaLag is how long a new CRD's schema gets to be published. An extension server may never publish one.
	schemaLag     = 3 * time.Second
	schemaLagPoll = 250 * time.Millisecond
	// schemaPoll is how soon a change of a schema is noticed.
	schemaPoll = 5 * time.Second
)

// ErrSchemaChanged is why a watch has to begin anew, since other fields may now be readable.
var ErrSchemaChanged = errors.New("the kind's version or schema has changed")

// SchemaCheck compares the paths and expressions in rules with the schema of a kind.
type SchemaCheck struct {
	cluster *kube.Cluster
	spec    Spec
	// served is the version that is watched. It differs from the spec's if the cluster does not serve that one.
	served kinds.Kind

	// address is where the schema was last read. It changes whenever the schema does.
	address string
	// found is set if the kind has a schema there.
	found bool
	// mismatches says why a path does not fit that schema, by the field's key.
	mismatches map[string]string
}

// NewSchemaCheck returns the check of a spec, whose kind is served at some version.
func NewSchemaCheck(cluster *kube.Cluster, spec Spec, served kinds.Kind) *SchemaCheck {
	return &SchemaCheck{cluster: cluster, spec: spec, served: served}
}

// Problems returns the key of each field, with the reason why it cannot be read, or "" if it can.
func (s *SchemaCheck) Problems(ctx context.Context) (map[string]string, error) {
	if err := s.readSchema(ctx); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("reading its schema: %w", err)
	}
	problems := map[string]string{}
	for _, field := range s.spec.Fields {
		if field.ReadableAt(s.served.APIVersion) {
			problems[field.Key] = s.mismatches[field.Key]
		} else {
			problems[field.Key] = s.versionProblem(field)
		}
	}
	return problems, nil
}

// FirstProblems is like Problems, but waits up to schemaLag for a schema that is needed and not there.
func (s *SchemaCheck) FirstProblems(ctx context.Context) (map[string]string, error) {
	deadline := time.Now().Add(schemaLag)
	for {
		problems, err := s.Problems(ctx)
		if err != nil || s.found || !s.hasUserPaths() {
			return problems, err
		}
		if time.Now().After(deadline) || !backoff.Sleep(ctx, schemaLagPoll) {
			return problems, nil
		}
	}
}

// AwaitChange returns ErrSchemaChanged once the served version or the fields' problems are no longer what they were.
func (s *SchemaCheck) AwaitChange(ctx context.Context, before map[string]string) error {
	var retryAfter kube.Listener
	ctx = retryAfter.Listen(ctx)
	for backoff.Sleep(ctx, max(schemaPoll, retryAfter.Remaining())) {
		if !slices.ContainsFunc(s.spec.Fields, func(field fieldpath.Field) bool { return isWorthPolling(field, before) }) {
			continue
		}
		if s.versionChanged(ctx) {
			return ErrSchemaChanged
		}
		if problems, err := s.Problems(ctx); err == nil && s.found && !maps.Equal(problems, before) {
			return ErrSchemaChanged
		}
	}
	return ctx.Err()
}

// isWorthPolling reports whether a change of the schema matters enough for a call every few seconds. For an expression that
// has passed it does not: one that no longer fits fails on each object, which keeps the object and says why.
func isWorthPolling(field fieldpath.Field, problems map[string]string) bool {
	return field.FromUser() && (field.Shape != fieldpath.Condition || problems[field.Key] != "")
}

// versionChanged reports whether another version is now to be watched, as when the one that a rule asks for has come.
func (s *SchemaCheck) versionChanged(ctx context.Context) bool {
	if s.served == s.spec.Kind {
		return false
	}
	s.cluster.Forget(s.spec.Kind)
	resource, err := s.cluster.Resolve(ctx, s.spec.Kind)
	return err == nil && resource.Kind != s.served
}

// versionProblem says why a field cannot be read at the version that is watched.
func (s *SchemaCheck) versionProblem(field fieldpath.Field) string {
	if field.APIVersion == s.spec.Kind.APIVersion {
		return fmt.Sprintf("the cluster serves this kind as %s, not as %s", s.served.APIVersion, field.APIVersion)
	}
	return fmt.Sprintf("this kind is watched as %s for another rule, so %s cannot be read; use one version in both",
		s.served.APIVersion, field.APIVersion)
}

// hasUserPaths reports whether a user wrote any of the paths, or an expression. Sexton's own paths need no check.
func (s *SchemaCheck) hasUserPaths() bool {
	return slices.ContainsFunc(s.spec.Fields, fieldpath.Field.FromUser)
}

// readSchema checks the paths again if the schema has changed.
func (s *SchemaCheck) readSchema(ctx context.Context) error {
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
	for _, field := range s.spec.Fields {
		if err := schema.Check(field); err != nil && field.FromUser() {
			s.mismatches[field.Key] = fmt.Sprintf("%.500v", err)
		}
	}
	return nil
}
