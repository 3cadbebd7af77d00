package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
)

// Entry is a line of `sexton log -o json`, with the names that users rely on.
type Entry struct {
	ID      string `json:"id"`
	Time    string `json:"time"`
	Cluster string `json:"cluster"`
	Rule    string `json:"rule"`
	Action  string `json:"action"`
	Target  struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Namespace  string `json:"namespace"`
		Name       string `json:"name"`
		UID        string `json:"uid"`
	} `json:"target"`
	Result   string `json:"result"`
	Reason   string `json:"reason"`
	Sender   string `json:"sender"`
	Message  string `json:"message"`
	Attempts int    `json:"attempts"`
	Cause    string `json:"cause"`
	TraceID  string `json:"traceId"`
	Undoable bool   `json:"undoable"`
}

// Entries runs a command that prints entries, such as log, queue or dead list.
func (p *Process) Entries(ctx context.Context, args ...string) ([]Entry, error) {
	return p.binary.Entries(ctx, p.ClientEnv(), args...)
}

// Entries is Process.Entries for the server that env names.
func (b Binary) Entries(ctx context.Context, env []string, args ...string) ([]Entry, error) {
	output := b.Run(ctx, env, append(args, "-o", "json")...)
	if output.Status != 0 {
		return nil, fmt.Errorf("sexton %v: %s", args, output)
	}
	var entries []Entry
	for line := range strings.Lines(output.Stdout) {
		var entry Entry
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			return nil, fmt.Errorf("line %q: %w", line, err)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}
