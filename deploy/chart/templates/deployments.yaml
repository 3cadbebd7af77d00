{{- $values := .Values }}
{{- $notifier := include "sexton.notifier" . | fromYaml }}
{{- range $component, $settings := include "sexton.components" . | fromYaml }}
{{- $small := eq $component "run" }}
{{- $front := has $component (list "run" "gateway") }}
{{- $plans := has $component (list "run" "planner") }}
{{- $looksUp := include "sexton.logsIn" $component }}
{{- $watches := has $component (list "run" "watcher") }}
{{- $notifies := and (has $component (list "run" "notifier")) $notifier.channelsSecret }}
{{- $reachesRegistries := or $looksUp (and $watches $values.registries.usePullSecrets) }}
{{- /* With --reuse-values, registries.helpers may be absent. */}}
{{- $helpers := and $looksUp (dig "helpers" "volume" nil $values.registries) }}
{{- $central := has $component (list "gateway" "planner" "notifier") }}
{{- $this := dict "root" $ "component" $component "resources" $settings.resources "https" (and $front (ne $values.gateway.tlsSecret "")) }}
{{- /* Each volume is mounted at /etc/sexton/NAME. None has a subPath, through which the kubelet would pass no change. */}}
{{- $volumes := dict }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sexton.metadata" $this | nindent 2 }}
spec:
  {{- if eq (dig "autoscaling" "mode" "none" $settings) "none" }}
  replicas: {{ $settings.replicas }}
  {{- end }}
  {{- if $small }}
  strategy: {type: Recreate} # one process at a time has the volume
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- end }}
  selector:
    matchLabels:
      {{- include "sexton.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "sexton.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "sexton.podSpec" $this | nindent 6 }}
      containers:
        - {{ include "sexton.container" $this | indent 10 | trim }}
          ports: [{name: http, containerPort: 7398}]
          {{- if eq $component "gateway" }}
          lifecycle: {preStop: {sleep: {seconds: 3}}} # until its Service has let go of it
          {{- end }}
          args:
            {{- if $small }}
            - run
            - --data-dir=/data/bus
            {{- else }}
            - serve
            - {{ $component }}
            {{- end }}
            - --listen=:7398
            {{- if not $central }}
            - --cluster={{ $values.cluster }}
            {{- if ne (include "sexton.lease" $) "kube-system/sexton" }}
            - --lease={{ $values.lease }}
            {{- end }}
            {{- end }}
            {{- if $values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if $plans }}
            - --retention={{ $values.retention }}
            {{- with $values.storage.budget }}
            - --storage={{ . }}
            {{- end }}
            {{- with $values.tagRetention }}
            - --tag-retention={{ . }}
            {{- end }}
            {{- end }}
            {{- if and $watches $values.compat }}
            - --compat={{ join "," $values.compat }}
            {{- end }}
            {{- if and $watches $values.watchSecrets }}
            - --watch-secrets
            {{- end }}
            {{- with $settings.concurrency }}
            - --concurrency={{ . }}
            {{- end }}
            {{- if $looksUp }}
            - --registry-lookups={{ $values.registries.lookups }}
            {{- with $values.registries.cloud }}
            - --cloud-credentials={{ join "," . }}
            {{- end }}
            {{- end }}
            {{- if and $watches $values.registries.usePullSecrets }}
            - --pull-secrets
            {{- end }}
            {{- if $reachesRegistries }}
            {{- range $values.registries.plainHTTP }}
            - {{ print "--plain-http-registries=" . | quote }}
            {{- end }}
            {{- end }}
            {{- if and $front $values.gateway.tokensSecret }}
            {{- $_ := set $volumes "tokens" (dict "secret" (dict "secretName" $values.gateway.tokensSecret)) }}
            - --tokens-file=/etc/sexton/tokens/tokens.yaml
            {{- end }}
            {{- if and $front $values.gateway.traceURL }}
            - {{ print "--trace-url=" $values.gateway.traceURL | quote }}
            {{- end }}
            {{- if $notifies }}
            {{- $_ := set $volumes "channels" (dict "secret" (dict "secretName" $notifier.channelsSecret)) }}
            - --channels-file=/etc/sexton/channels/channels.yaml
            {{- with $notifier.consoleURL }}
            - {{ print "--console-url=" . | quote }}
            {{- end }}
            {{- end }}
            {{- if $this.https }}
            {{- $_ := set $volumes "tls" (dict "secret" (dict "secretName" $values.gateway.tlsSecret)) }}
            - --tls-cert=/etc/sexton/tls/tls.crt
            - --tls-key=/etc/sexton/tls/tls.key
            {{- end }}
            {{- $user := $central | ternary $component (print $component "." $values.cluster) }}
            {{- if not $small }}
            {{- $bundled := printf "%s://%s-nats.%s.svc:4222" (empty $values.nats.tlsSecret | ternary "nats" "tls") (include "sexton.name" $) $.Release.Namespace }}
            - {{ print "--nats=" ($values.nats.url | default $bundled) | quote }}
            - --nats-user={{ $user }}
            {{- with $values.nats.caSecret }}
            {{- $_ := set $volumes "nats-ca" (dict "secret" (dict "secretName" . "items" (list (dict "key" "ca.crt" "path" "ca.crt")))) }}
            - --nats-ca=/etc/sexton/nats-ca/ca.crt
            {{- end }}
            {{- end }}
          env:
            {{- if $front }}
            - {name: SEXTON_TOKEN, valueFrom: {secretKeyRef: {name: {{ include "sexton.apiSecret" $ | quote }}, key: token}}}
            {{- end }}
            {{- if not $small }}
            - {name: SEXTON_NATS_PASSWORD, valueFrom: {secretKeyRef: {name: {{ include "sexton.natsSecret" $ | quote }}, key: {{ $user }}}}}
            {{- end }}
            {{- if and $watches $values.watchSecrets }}
            {{- $secret := $values.hashKeySecret | default (include "sexton.nameOf" (dict "root" $ "component" "hash")) }}
            - {name: SEXTON_HASH_KEY, valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: key}}}
            {{- end }}
            {{- if and $looksUp $values.registries.credentialsSecret }}
            {{- $item := dict "key" ".dockerconfigjson" "path" "config.json" }}
            {{- $_ := set $volumes "docker" (dict "secret" (dict "secretName" $values.registries.credentialsSecret "items" (list $item))) }}
            - {name: DOCKER_CONFIG, value: /etc/sexton/docker}
            {{- end }}
            {{- with $helpers }}
            {{- $_ := set $volumes "helpers" (deepCopy .) }}
            - {name: PATH, value: {{ printf "/etc/sexton/helpers/%s" ($values.registries.helpers.path | default "") | clean | print "/usr/local/bin:" | quote }}}
            {{- end }}
            {{- $caFolders := list }}
            {{- range $name, $configMap := dict "ca" (and $reachesRegistries $values.registries.caConfigMap) "channels-ca" (and $notifies $notifier.caConfigMap) }}
            {{- if $configMap }}
            {{- $_ := set $volumes $name (dict "configMap" (dict "name" $configMap)) }}
            {{- $caFolders = append $caFolders (print "/etc/sexton/" $name) }}
            {{- end }}
            {{- end }}
            {{- with $caFolders }}
            - {name: SSL_CERT_DIR, value: {{ join ":" . | quote }}}
            {{- end }}
            {{- include "sexton.env" $this | nindent 12 }}
          {{- if or $small $volumes }}
          volumeMounts:
            {{- range $name, $_ := $volumes }}
            - {name: {{ $name }}, mountPath: /etc/sexton/{{ $name }}, readOnly: true}
            {{- end }}
            {{- if $helpers }}
            {{- $_ := set $volumes "home" (dict "emptyDir" (dict "sizeLimit" "64Mi")) }}
            - {name: home, mountPath: /home/sexton} # helpers keep their caches and logs there
            {{- end }}
            {{- if $small }}
            {{- $_ := set $volumes "data" (dict "persistentVolumeClaim" (dict "claimName" (include "sexton.name" $))) }}
            - {name: data, mountPath: /data}
            {{- end }}
      volumes:
        {{- range $name, $volume := $volumes }}
        - {{ set $volume "name" $name | toJson }}
        {{- end }}
          {{- end }}
{{- if $small }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "sexton.metadata" $this | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: "Prune=false,Delete=false"}
spec:
  {{- include "sexton.claim" $ | nindent 2 }}
{{- end }}
{{- end }}
