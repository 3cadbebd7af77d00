# Pods that have run for 30 days, and whose ReplicaSet, StatefulSet or DaemonSet will replace them.
# Each is evicted, one of a workload at a time, within its disruption budget.
# This rule deletes, so it is printed in DryRun mode. Read `sexton log`, then set mode: Enforce.
apiVersion: sexton.dev/v1alpha1
kind: CleanupRule
metadata:
  name: old-pods
spec:
  mode: DryRun
  namespaces: ["*"]
  kinds: [{apiVersion: v1, kind: Pod}]
  when: |-
    // it runs, and its workload will replace it
    object.status.phase == 'Running'
    && object.metadata.?ownerReferences.orValue([]).exists(o, o.apiVersion == 'apps/v1' && o.?controller.orValue(false))
  since: timestamp(object.status.startTime)
  for: 30d
  brake: {deletes: 100, per: 10m}
