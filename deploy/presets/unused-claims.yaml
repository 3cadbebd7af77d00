# PersistentVolumeClaims that nothing refers to or mentions. Unless its volume is retained, a claim's data goes with it.
# This rule deletes, so it is printed in DryRun mode. Read `sexton log`, then set mode: Enforce and irreversible: true.
apiVersion: sexton.dev/v1alpha1
kind: CleanupRule
metadata:
  name: unused-claims
spec:
  mode: DryRun
  namespaces: ["*"]
  kinds: [{apiVersion: v1, kind: PersistentVolumeClaim}]
  unused: true
  search: ["*"]
  for: 30d
  irreversible: false
  brake: {deletes: 100, per: 10m}
