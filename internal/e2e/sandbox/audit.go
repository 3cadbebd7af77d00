package sandbox

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	auditLogFile    = "audit.log"
	auditPolicyFile = "audit-policy.yaml"
)

// AuditedNamespace is the one in which the audit log also has the Deployments and pods that were written.
const AuditedNamespace = "audited"

// auditPolicy records each write once, when it is over. Leases are left out
// because heartbeats would drown the rest.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  - level: None
    resources: [{group: coordination.k8s.io, resources: [leases]}]
  - level: RequestResponse
    verbs: [create, update, patch, delete]
    namespaces: [` + AuditedNamespace + `]
    resources: [{group: apps, resources: [deployments, deployments/status]}, {group: "", resources: [pods, pods/status]}]
  - level: Metadata
    verbs: [create, update, patch, delete, deletecollection]
`

// Write is one request to change something, whether or not it succeeded.
type Write struct {
	// Time is when the API server received the request, and Finished when it had answered.
	Time, Finished time.Time
	// User is the impersonated user, if there is one.
	User      string
	UserAgent string
	// Verb is create, update, patch, delete or deletecollection.
	Verb        string
	Resource    string
	Subresource string
	Namespace   string
	// Name is empty for a create that leaves the name to the server.
	Name string
	// Code is the HTTP status of the answer.
	Code int
	// DryRun is set if the request's URL asked that nothing be stored.
	DryRun bool
	// NamesManager is set if the URL has a field manager.
	NamesManager bool
	// Answer is the JSON of the object as the write left it, or of a Status. It is empty outside AuditedNamespace.
	Answer string
}

// IsDisown reports whether a write of Sexton's only took it out of an object's managedFields. No other patch of its
// lacks a field manager.
func (w Write) IsDisown() bool { return w.Verb == "patch" && w.Subresource == "" && !w.NamesManager }

// Writes returns every write in the API server's audit log, in the order they
// finished, except those to leases. A client can get its answer a moment before
// the write is logged, so poll for a write that you expect.
func (c *Cluster) Writes() ([]Write, error) {
	writes, err := c.audit.read()
	if err != nil {
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	return writes, nil
}

// auditLog remembers what it has read, so that polling parses each line once.
type auditLog struct {
	path string

	mu     sync.Mutex
	offset int64
	writes []Write
}

func (a *auditLog) read() ([]Write, error) {
	a.mu.Lock()
	defer a.mu.Unlock()

	file, err := os.Open(a.path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if _, err := file.Seek(a.offset, io.SeekStart); err != nil {
		return nil, err
	}
	lines := bufio.NewReader(file)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			// A last line with no newline is still being written; the next call reads it.
			return slices.Clone(a.writes), nil
		}
		if err != nil {
			return nil, err
		}
		write, err := parseWrite(line)
		if err != nil {
			return nil, fmt.Errorf("at byte %d: %w", a.offset, err)
		}
		a.writes = append(a.writes, write)
		a.offset += int64(len(line))
	}
}

func parseWrite(line []byte) (Write, error) {
	// encoding/json matches these to the log's keys regardless of case.
	var event struct {
		RequestReceivedTimestamp, StageTimestamp time.Time
		User, ImpersonatedUser                   struct{ Username string }
		UserAgent, Verb, RequestURI              string
		ObjectRef                                struct{ Resource, Subresource, Namespace, Name string }
		ResponseStatus                           struct{ Code int }
		ResponseObject                           json.RawMessage
	}
	if err := json.Unmarshal(line, &event); err != nil {
		return Write{}, err
	}
	return Write{
		Time:         event.RequestReceivedTimestamp,
		Finished:     event.StageTimestamp,
		User:         cmp.Or(event.ImpersonatedUser.Username, event.User.Username),
		UserAgent:    event.UserAgent,
		Verb:         event.Verb,
		Resource:     event.ObjectRef.Resource,
		Subresource:  event.ObjectRef.Subresource,
		Namespace:    event.ObjectRef.Namespace,
		Name:         event.ObjectRef.Name,
		Code:         event.ResponseStatus.Code,
		DryRun:       strings.Contains(event.RequestURI, "dryRun=All"),
		NamesManager: strings.Contains(event.RequestURI, "fieldManager="),
		Answer:       string(event.ResponseObject),
	}, nil
}
