# Pods that have failed, such as evicted ones. Their logs go with them.
# This rule deletes, so it is printed in DryRun mode. Read `sexton log`, then set mode: Enforce.
apiVersion: sexton.dev/v1alpha1
kind: CleanupRule
metadata:
  name: failed-pods
spec:
  mode: DryRun
  namespaces: ["*"]
  kinds: [{apiVersion: v1, kind: Pod}]
  when: |-
    // it has failed
    object.status.phase == 'Failed'
  for: 1d
  brake: {deletes: 100, per: 10m}
