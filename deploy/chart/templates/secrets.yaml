{{- /* A value that the cluster has already is kept. */ -}}
{{- $secrets := dict }}
{{- if and (ne .Values.shape "agent") (not .Values.existingSecret) }}
  {{- $_ := set $secrets "api" (list "token") }}
{{- end }}
{{- if and .Values.watchSecrets (not .Values.hashKeySecret) }}
  {{- $_ := set $secrets "hash" (list "key") }}
{{- end }}
{{- if and (include "sexton.bundlesNATS" .) (not .Values.nats.existingSecret) }}
  {{- $users := list "peer" "gateway" "planner" "notifier" }}
  {{- range $cluster := append .Values.nats.agents .Values.cluster }}
    {{- range list "watcher" "deleter" "restarter" "adopter" "finalizer" }}
      {{- $users = append $users (printf "%s.%s" . $cluster) }}
    {{- end }}
  {{- end }}
  {{- $_ := set $secrets "nats" $users }}
{{- end }}
{{- range $component, $keys := $secrets }}
{{- $this := dict "root" $ "component" $component }}
{{- $stored := lookup "v1" "Secret" $.Release.Namespace (include "sexton.nameOf" $this) | dig "data" dict }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "sexton.metadata" $this | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep} # so that it can become an existingSecret
data:
  {{- range $keys }}
  {{ . }}: {{ get $stored . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
