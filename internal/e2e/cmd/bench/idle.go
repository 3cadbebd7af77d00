package main

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
)

const anchorRule = `{apiVersion: sexton.dev/v1alpha1, kind: AnchorRule, metadata: {name: bench}, spec: {
  mode: Enforce, owner: {apiVersion: example.com/v1, kind: Widget, nameLabel: release}, anchor: {uidKey: uid}}}`

var publishedLine = regexp.MustCompile(`(?m)^sexton_facts_published_total\{.*\} (\d+)$`)

// idle counts what Sexton writes and publishes while nothing changes.
func (b *bench) idle() error {
	if _, err := b.deploy(10); err != nil {
		return err
	}
	if err := errors.Join(
		b.kubectl(reapRule+"\n---\n"+anchorRule, "apply", "-f", "-"),
		b.createPods(namespace, "current", "i0", 10),
	); err != nil {
		return err
	}
	sexton, err := b.run(b.Cluster.Kubeconfig)
	if err != nil {
		return err
	}
	if err := b.kubectl("", "wait", "reaprule/bench", "anchorrule/bench", "--for", "condition=Ready"); err != nil {
		return err
	}
	if err := b.awaitRolled(); err != nil {
		return err
	}
	began := time.Now()
	time.Sleep(35 * time.Second)
	sexton.Drain()
	if err := errors.Join(sexton.Start(b.ctx), sexton.AwaitReady(b.ctx)); err != nil {
		return err
	}
	time.Sleep(10 * time.Second)
	_, metrics, err := sexton.Request(b.ctx, http.MethodGet, "/metrics", nil, "")
	all, auditErr := b.Cluster.Writes()
	lines := publishedLine.FindAllStringSubmatch(metrics, -1)
	if err != nil || auditErr != nil || len(lines) == 0 {
		return errors.Join(errors.New("the metrics or the audit log are missing"), err, auditErr)
	}
	facts := 0
	writes := 0
	for _, line := range lines {
		var n int
		_, _ = fmt.Sscan(line[1], &n) // the pattern has matched digits
		facts += n
	}
	for _, write := range all {
		if strings.HasPrefix(write.UserAgent, "sexton") && write.Time.After(began) {
			writes++
		}
	}
	// The audit log leaves out Leases, and a watcher writes Sexton's own at its start.
	report("45 s idle, with a restart", "none", facts+writes == 0,
		"%d writes to Kubernetes, Leases aside, and %d facts published again", writes, facts)
	return nil
}
