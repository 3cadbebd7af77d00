{{- /* What the schema cannot say in words that help. */ -}}
{{- $nats := .Values.nats }}
{{- $notifier := .Values.notifier | default dict }}
{{- if and (eq .Values.shape "agent") $notifier.channelsSecret }}
{{- fail "an agent has no notifier; set notifier.channelsSecret on the central release, which tells of every cluster" }}
{{- end }}
{{- if and (eq .Values.shape "agent") (or (not $nats.url) (eq .Values.cluster "local")) }}
{{- fail "an agent needs nats.url, and a cluster name of its own" }}
{{- end }}
{{- if and (eq .Values.shape "small") (or $nats.url $nats.agents) }}
{{- fail "the small shape keeps its bus to itself; for nats.url or nats.agents, set shape: distributed" }}
{{- end }}
{{- if and $nats.url (not $nats.existingSecret) }}
{{- fail "nats.url needs nats.existingSecret, with the passwords that this NATS knows" }}
{{- end }}
{{- if and $nats.agents (or $nats.url $nats.existingSecret) }}
{{- fail "nats.agents only generates passwords; with nats.existingSecret or nats.url, add the agents' own there" }}
{{- end }}
{{- if has .Values.cluster $nats.agents }}
{{- fail "nats.agents must not have this release's own cluster" }}
{{- end }}
{{- if and (ne $nats.service.type "ClusterIP") (not $nats.tlsSecret) }}
{{- fail "a bus that is reached from outside needs nats.tlsSecret, or passwords would travel in the clear" }}
{{- end }}
{{- /* Where the chart is only rendered, or the Secret comes later, this finds nothing. */}}
{{- if and (eq .Values.shape "distributed") $notifier.channelsSecret $nats.existingSecret }}
{{- $passwords := lookup "v1" "Secret" .Release.Namespace $nats.existingSecret | dig "data" dict }}
{{- if and $passwords (not $passwords.notifier) }}
{{- fail (printf "the notifier needs a password under the key notifier of the Secret %s; your own NATS also needs what `sexton nats-users` now prints" $nats.existingSecret) }}
{{- end }}
{{- end }}
{{- with $notifier.channelsSecret }}
{{- $files := lookup "v1" "Secret" $.Release.Namespace . | dig "data" dict }}
{{- if and $files (not (hasKey $files "channels.yaml")) }}
{{- fail (printf "the Secret %s of notifier.channelsSecret needs the key channels.yaml, and has %s" . (keys $files | sortAlpha | join ", ")) }}
{{- end }}
{{- end }}
{{- if and .Values.gateway.serviceAccountToken (not .Values.gateway.tokensSecret) }}
{{- fail "gateway.serviceAccountToken has no use without gateway.tokensSecret, which names the issuers" }}
{{- end }}
{{- $registries := .Values.registries }}
{{- if and (not $registries.lookups) (or $registries.usePullSecrets $registries.cloud) }}
{{- fail "registries.usePullSecrets and registries.cloud have no use without registries.lookups" }}
{{- end }}
{{- if and (dig "helpers" "volume" nil $registries) (not $registries.credentialsSecret) }}
{{- fail "registries.helpers needs registries.credentialsSecret, whose credHelpers say which helper serves which registry" }}
{{- end }}
{{- $cleanup := .Values.grants.cleanup | default dict }}
{{- $cleaned := $cleanup.kinds | default list }}
{{- $usable := keys (.Files.Get "files/kinds.yaml" | fromYaml).unused | sortAlpha }}
{{- $someUsable := false }}
{{- range $resource := $usable }}
{{- $someUsable = or $someUsable (has $resource $cleaned) }}
{{- end }}
{{- if and $cleanup.unused (not $someUsable) }}
{{- fail (printf "grants.cleanup.unused needs one of these in grants.cleanup.kinds: %s" (join ", " $usable)) }}
{{- end }}
{{- if and $cleanup.idle (not (has "namespaces" $cleaned)) }}
{{- fail "grants.cleanup.idle needs namespaces in grants.cleanup.kinds" }}
{{- end }}
{{- if and (values ($cleanup.search | default dict) | compact) (not $cleanup.unused) }}
{{- fail "grants.cleanup.search is only for grants.cleanup.unused" }}
{{- end }}
{{- range $name := list "workers" "deleter" "restarter" "adopter" "finalizer" }}
{{- if and (eq $.Values.shape "small") (ne (dig "autoscaling" "mode" "none" (index $.Values $name | default dict)) "none") }}
{{- fail "the small shape is one pod; for autoscaling, set shape: distributed" }}
{{- end }}
{{- end }}
{{- range $component, $settings := include "sexton.components" . | fromYaml }}
{{- if and (ne (dig "autoscaling" "mode" "none" $settings) "none") (lt (int $settings.autoscaling.maxReplicas) (int $settings.replicas)) }}
{{- fail (printf "the %s's autoscaling.maxReplicas is less than its replicas" $component) }}
{{- end }}
{{- end }}
