{{- $components := include "sexton.components" . | fromYaml }}
{{- range $component := keys $components | concat (empty (include "sexton.bundlesNATS" .) | ternary list (list "nats")) | sortAlpha }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "sexton.metadata" (dict "root" $ "component" $component) | nindent 2 }}
  {{- with and (include "sexton.logsIn" $component) $.Values.registries.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
automountServiceAccountToken: false # the pods that need it say so
{{- end }}

{{- if .Values.grants.create }}
{{- range $service, $rights := include "sexton.rights" . | fromYaml }}
{{- $this := dict "root" $ "component" (eq $.Values.shape "small" | ternary "run" $service) }}
{{- if hasKey $components $this.component }}
{{- $name := printf "%s:%s:%s-lease" $.Release.Namespace (include "sexton.name" $) $service }}
{{- $lease := include "sexton.lease" $ | split "/" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $lease._0 }}
  labels:
    {{- include "sexton.labels" $this | nindent 4 }}
rules:
  # The watcher creates the Lease with a PUT, which has a name, so even that right is for this one only.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $lease._1 }}]
    verbs: {{ eq $service "watcher" | ternary (list "get" "list" "watch" "create" "update") (list "get") | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $lease._0 }}
  labels:
    {{- include "sexton.labels" $this | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects: [{kind: ServiceAccount, name: {{ include "sexton.nameOf" $this }}, namespace: {{ quote $.Release.Namespace }}}]
{{- end }}
{{- range $reach, $list := $rights }}
{{- $rules := include "sexton.policyRules" $list }}
{{- if and $rules (hasKey $components $this.component) }}
{{- $name := printf "%s:%s:%s%s" $.Release.Namespace (include "sexton.name" $) $service (eq $reach "scope" | ternary "-work" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "sexton.labels" $this | nindent 4 }}
rules:
  {{- $rules | trim | nindent 2 }}
{{- range $namespace := and (eq $reach "scope") $.Values.grants.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not $namespace }}Cluster{{ end }}RoleBinding
metadata:
  name: {{ quote $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "sexton.labels" $this | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects: [{kind: ServiceAccount, name: {{ include "sexton.nameOf" $this }}, namespace: {{ quote $.Release.Namespace }}}]
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
