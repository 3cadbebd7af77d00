package main

import (
	"context"
	"fmt"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

const anchorYAML = `
apiVersion: sexton.dev/v1alpha1
kind: AnchorRule
metadata: {name: releases}
spec:
  mode: Enforce
  owner: {cluster: management, apiVersion: example.com/v1, kind: Widget, nameLabel: release}
  anchor: {uidKey: ownerUID}
  grace: 1s
`

func (d *demo) anchors(ctx context.Context) error {
	heading("A second cluster joins, and an owner that is deleted there takes its release here with it")
	fmt.Println("$ sexton serve watcher --cluster management=KUBECONFIG --nats URL &")
	management, watcher, err := d.JoinManagement(ctx, d.sexton)
	if err != nil {
		return err
	}
	defer watcher.Kill()
	for _, release := range []string{"blue", "green"} {
		if err := d.createRelease(ctx, management, release); err != nil {
			return err
		}
	}
	fmt.Println("The Widgets blue and green are in management. Here each has an anchor, which owns a Secret.")
	return inTurn(
		func() error { return d.apply(ctx, anchorYAML) },
		func() error {
			fmt.Println("$ kubectl --context management delete widget blue")
			_, err := management.Kubectl(ctx, "", "-n", "shop", "delete", "widget", "blue")
			return err
		},
		func() error {
			return d.await(ctx, "configmap,secret -l release -o name", "configmap/green-anchor secret/green")
		},
		checked("blue's anchor and Secret are gone, and green's are still there."),
	)
}

// createRelease makes an owner in the management cluster, and its anchor and the anchor's Secret in the demo's own.
func (d *demo) createRelease(ctx context.Context, management *sandbox.Cluster, release string) error {
	const (
		owner  = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: %s}}"
		anchor = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s-anchor, labels: {release: %[1]s}}, data: {ownerUID: %q}}"
		secret = `{apiVersion: v1, kind: Secret, metadata: {name: %[1]s, labels: {release: %[1]s},
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: %[1]s-anchor, uid: %q}]}}`
	)
	create := func(cluster *sandbox.Cluster, object string) (uid string, err error) {
		return cluster.Kubectl(ctx, object, "-n", "shop", "create", "-f", "-", "-o", "jsonpath={.metadata.uid}")
	}
	ownerUID, err := create(management, fmt.Sprintf(owner, release))
	if err != nil {
		return err
	}
	anchorUID, err := create(d.Cluster, fmt.Sprintf(anchor, release, ownerUID))
	if err != nil {
		return err
	}
	_, err = create(d.Cluster, fmt.Sprintf(secret, release, anchorUID))
	return err
}

const reapYAML = `
apiVersion: sexton.dev/v1alpha1
kind: ReapRule
metadata: {name: executor}
spec:
  mode: Enforce
  namespaces: [shop]
  selector: {matchLabels: {role: function}}
  instance:
    key: instance
    current: {configMapKeyRef: {namespace: shop, name: executor, key: id}}
  grace: 1s
  brake: {deletes: 2, per: 10m}
`

func (d *demo) reap(ctx context.Context) error {
	heading("A new instance takes over. What the old one left is more than the brake allows, so it waits for a person")
	const functions = "pods -l role=function -o name"
	run := func(name, instance string) func() error {
		return func() error {
			return d.kubectl(ctx, "run "+name+" --labels role=function,instance="+instance+" --image registry.example.com/shop/web:dev")
		}
	}
	return inTurn(
		func() error { return d.kubectl(ctx, "create configmap executor --from-literal id=old") },
		run("fn-1", "old"), run("fn-2", "old"), run("fn-3", "old"),
		func() error { return d.apply(ctx, reapYAML) },
		func() error { return d.kubectl(ctx, `patch configmap executor -p {"data":{"id":"new"}}`) },
		func() error { return d.await(ctx, "reaprule executor -o jsonpath={.status.counts.held}", "3") },
		run("fn-4", "new"),
		func() error { return d.await(ctx, functions, "pod/fn-1 pod/fn-2 pod/fn-3 pod/fn-4") },
		func() error { return d.show(ctx, "approve", "--rule", "executor") },
		func() error { return d.await(ctx, functions, "pod/fn-4") },
		checked("nothing was deleted until the approval, and then only the old instance's pods."),
	)
}
