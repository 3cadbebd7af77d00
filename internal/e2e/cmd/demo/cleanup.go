package main

import "context"

const cleanupYAML = `
apiVersion: sexton.dev/v1alpha1
kind: CleanupRule
metadata: {name: failed}
spec:
  mode: Enforce
  namespaces: [shop]
  kinds: [{apiVersion: v1, kind: Pod}]
  when: object.status.phase == 'Failed'
  for: 1s
---
apiVersion: sexton.dev/v1alpha1
kind: CleanupRule
metadata: {name: unused}
spec:
  mode: Enforce
  namespaces: [shop]
  kinds: [{apiVersion: v1, kind: ConfigMap}]
  selector: {matchLabels: {team: reports}}
  unused: true
  for: 1s
`

const reportsYAML = `
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: forgotten, labels: {team: reports}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: queries, labels: {team: reports}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: theme, labels: {team: reports}}}
  - {apiVersion: example.com/v1, kind: Widget, metadata: {name: chart}, spec: {coloursFrom: theme}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: export, labels: {team: reports}}
    spec: {schedulerName: none, containers: [{name: app, image: export}]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: reports}
    spec:
      replicas: 0
      selector: {matchLabels: {app: reports}}
      template:
        metadata: {labels: {app: reports}}
        spec: {containers: [{name: app, image: reports, envFrom: [{configMapRef: {name: queries}}]}]}
`

func (d *demo) cleanUp(ctx context.Context) error {
	heading("A failed pod and an unused ConfigMap are cleaned up, but not the ConfigMaps that something still needs")
	const reports = "pod,configmap -l team=reports -o name"
	scan := []string{"scan", "-n", "shop", "--kubeconfig", d.Cluster.Kubeconfig}
	why := func(object, want string) func() error {
		return func() error {
			if err := d.awaitOutput(ctx, want, "why", object, "-n", "shop"); err != nil {
				return err
			}
			return d.show(ctx, "why", object, "-n", "shop")
		}
	}
	return inTurn(
		func() error { return d.apply(ctx, reportsYAML) },
		func() error { return d.awaitOutput(ctx, "ConfigMap shop/forgotten", scan...) },
		func() error { return d.show(ctx, scan...) },
		func() error { return d.apply(ctx, cleanupYAML) },
		func() error { return d.await(ctx, reports, "pod/export configmap/queries configmap/theme") },
		func() error {
			return d.kubectl(ctx, `patch pod export --subresource status -p {"status":{"phase":"Failed"}}`)
		},
		why("cm/queries", "in use by Deployment shop/reports"),
		why("cm/theme", "Widget shop/chart mentions it"),
		func() error { return d.await(ctx, reports, "configmap/queries configmap/theme") },
		checked("forgotten is gone, and export went once it had failed. A Deployment at zero replicas keeps queries, and a Widget theme."),
	)
}
