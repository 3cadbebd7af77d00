{{/* A template that takes "a component" takes a dict of root, the chart's context, and component. */}}

{{- define "sexton.name" -}}
{{- if contains "sexton" .Release.Name }}{{ .Release.Name | trunc 42 | trimSuffix "-" }}
{{- else }}{{ .Release.Name | trunc 35 | trimSuffix "-" }}-sexton{{ end -}}
{{- end -}}

{{/* The name of a component's objects. The component "run" is the one pod of the small shape. */}}
{{- define "sexton.nameOf" -}}
{{ include "sexton.name" .root }}{{ if ne .component "run" }}-{{ .component }}{{ end }}
{{- end -}}

{{- define "sexton.release" -}}
app.kubernetes.io/name: sexton
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "sexton.selector" -}}
{{ include "sexton.release" .root }}
app.kubernetes.io/component: {{ .component }}
{{- end -}}

{{- define "sexton.labels" -}}
{{ include "sexton.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end -}}

{{/* The metadata of a component's object. A name may be given too. */}}
{{- define "sexton.metadata" -}}
name: {{ .name | default (include "sexton.nameOf" .) }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "sexton.labels" . | nindent 2 }}
{{- end -}}

{{- define "sexton.apiSecret" -}}
{{ .Values.existingSecret | default (printf "%s-api" (include "sexton.name" .)) }}
{{- end -}}

{{- define "sexton.natsSecret" -}}
{{ .Values.nats.existingSecret | default (printf "%s-nats" (include "sexton.name" .)) }}
{{- end -}}

{{/* An upgrade with --reuse-values has no such value. */}}
{{- define "sexton.lease" -}}
{{ .Values.lease | default "kube-system/sexton" }}
{{- end -}}

{{/* The notifier's settings, as YAML. An upgrade with --reuse-values has only those that it is given. */}}
{{- define "sexton.notifier" -}}
{{- $notifier := deepCopy (.Values.notifier | default dict) }}
{{- $_ := set $notifier "replicas" ($notifier.replicas | default 1) }}
{{- $_ := set $notifier "resources" (dig "resources" .Values.workers.resources $notifier) }}
{{- $ingress := .Values.gateway.ingress }}
{{- if and (not $notifier.consoleURL) $ingress.host $ingress.wholeAPI (not (contains "*" $ingress.host)) }}
  {{- $_ := set $notifier "consoleURL" (printf "%s://%s" (empty $ingress.tlsSecret | ternary "http" "https") $ingress.host) }}
{{- end }}
{{- toYaml $notifier }}
{{- end -}}

{{- define "sexton.bundlesNATS" -}}
{{ if and (eq .Values.shape "distributed") (not .Values.nats.url) }}true{{ end }}
{{- end -}}

{{/* The component that serves the API. */}}
{{- define "sexton.front" -}}
{{ eq .Values.shape "small" | ternary "run" "gateway" }}
{{- end -}}

{{/* The settings of each component that has a Deployment in this shape, as YAML. */}}
{{- define "sexton.components" -}}
{{- $all := dict }}
{{- if eq .Values.shape "small" }}
  {{- $_ := set $all "run" (dict "replicas" 1 "resources" .Values.small.resources "concurrency" .Values.workers.concurrency) }}
{{- else }}
  {{- $_ := set $all "watcher" .Values.watcher }}
  {{- range $worker := list "deleter" "restarter" "adopter" "finalizer" }}
    {{- $settings := mergeOverwrite (deepCopy $.Values.workers) (get $.Values $worker | default dict) }}
    {{- if int $settings.replicas }}{{ $_ := set $all $worker $settings }}{{ end }}
  {{- end }}
{{- end }}
{{- if eq .Values.shape "distributed" }}
  {{- $_ := set (set $all "gateway" .Values.gateway) "planner" .Values.planner }}
  {{- $notifier := include "sexton.notifier" . | fromYaml }}
  {{- if $notifier.channelsSecret }}{{ $_ := set $all "notifier" $notifier }}{{ end }}
{{- end }}
{{- toYaml $all }}
{{- end -}}
