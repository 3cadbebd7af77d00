# Secrets that nothing refers to or mentions. Sexton keeps no copy of a Secret, so there is no undo.
# Sexton cannot see a program that reads one through the API. Give such a Secret sexton.dev/protect: "true".
# This rule deletes, so it is printed in DryRun mode. Read `sexton log`, then set mode: Enforce and irreversible: true.
apiVersion: sexton.dev/v1alpha1
kind: CleanupRule
metadata:
  name: unused-secrets
spec:
  mode: DryRun
  namespaces: ["*"]
  kinds: [{apiVersion: v1, kind: Secret}]
  unused: true
  search: ["*"]
  for: 30d
  irreversible: false
  brake: {deletes: 100, per: 10m}
