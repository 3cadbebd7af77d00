# ConfigMaps that nothing refers to or mentions.
# Sexton cannot see a program that reads one through the API. Give such a ConfigMap sexton.dev/protect: "true".
# This rule deletes, so it is printed in DryRun mode. Read `sexton log`, then set mode: Enforce.
apiVersion: sexton.dev/v1alpha1
kind: CleanupRule
metadata:
  name: unused-configmaps
spec:
  mode: DryRun
  namespaces: ["*"]
  kinds: [{apiVersion: v1, kind: ConfigMap}]
  unused: true
  search: ["*"]
  for: 7d
  brake: {deletes: 100, per: 10m}
