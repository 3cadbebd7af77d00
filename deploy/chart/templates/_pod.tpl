{{/* Whether the component with this name logs in to registries with Sexton's own credentials. */}}
{{- define "sexton.logsIn" -}}
{{- if has . (list "run" "planner" "restarter") }}true{{ end }}
{{- end -}}

{{/* The metadata of a component's pods. */}}
{{- define "sexton.podMetadata" -}}
{{- $labels := include "sexton.labels" . | fromYaml }}
{{- $registries := .root.Values.registries }}
{{- if include "sexton.logsIn" .component }}
{{- $azure := has "acr" ($registries.cloud | default list) | ternary (dict "azure.workload.identity/use" "true") dict }}
{{- $labels = merge $labels ($registries.podLabels | default dict) $azure }}
{{- end -}}
labels:
  {{- merge $labels .root.Values.podLabels | toYaml | nindent 2 }}
{{- with .root.Values.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end -}}

{{/* What the specs of all components' pods share. It meets the restricted level of pod security. */}}
{{- define "sexton.podSpec" -}}
{{- $values := .root.Values -}}
{{- $tokenless := concat (list "planner" "notifier" "nats") (empty $values.gateway.serviceAccountToken | ternary (list "gateway") list) -}}
serviceAccountName: {{ include "sexton.nameOf" . }}
automountServiceAccountToken: {{ not (has .component $tokenless) }}
enableServiceLinks: false
terminationGracePeriodSeconds: 45 # a drain takes at most 30 s
securityContext: {{ merge (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) ($values.podSecurityContext | default dict) | toJson }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick $values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- with $values.spreadOver }}
topologySpreadConstraints:
  {{- range . }}
  - topologyKey: {{ quote . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "sexton.selector" $ | nindent 8 }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* What all containers share. It takes a component with its resources, and https if it serves that. */}}
{{- define "sexton.container" -}}
{{- $image := .root.Values.image -}}
{{- $scheme := .https | default false | ternary "HTTPS" "HTTP" -}}
name: sexton
image: "{{ $image.repository }}{{ with $image.digest }}@{{ . }}{{ else }}:{{ $image.tag | default .root.Chart.AppVersion }}{{ end }}"
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{ toJson .resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
startupProbe: # the bus checks its files before anything is served
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 1
  failureThreshold: 900
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 2
  timeoutSeconds: 5
{{- end -}}

{{/* The last variables of every container. It takes a component. */}}
{{- define "sexton.env" -}}
- {name: SEXTON_LOG_LEVEL, value: {{ .root.Values.logLevel }}}
{{- range .root.Values.env }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "sexton.claim" -}}
accessModes: [ReadWriteOnce]
resources: {requests: {storage: {{ .Values.storage.size }}}}
{{- with .Values.storage.className }}
storageClassName: {{ quote . }}
{{- end }}
{{- end -}}
