# Preview namespaces in which no workload was created, deleted or given a new spec for a week. All that is in them goes.
# Put the names of your previews under namespaces. A Namespace counts as 20 against the brake.
# This rule deletes, so it is printed in DryRun mode. Read `sexton log`, then set mode: Enforce and irreversible: true.
apiVersion: sexton.dev/v1alpha1
kind: CleanupRule
metadata:
  name: idle-previews
spec:
  mode: DryRun
  namespaces: ["preview-*", "pr-*", "review-*"]
  kinds: [{apiVersion: v1, kind: Namespace}]
  idle: true
  for: 7d
  irreversible: false
  brake: {deletes: 100, per: 10m}
