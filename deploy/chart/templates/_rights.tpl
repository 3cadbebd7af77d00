{{/*
What each service may do, as YAML: the verbs for each resource, `everywhere` and in `scope`, which is grants.namespaces.
`sexton doctor` works out the same from the rules, and the tests compare the two.
*/}}
{{- define "sexton.rights" -}}
{{- $grants := .Values.grants }}
{{- $kinds := .Files.Get "files/kinds.yaml" | fromYaml }}
{{- $rules := $kinds.rules }}
{{- $workloads := $kinds.workloads }}
{{- /* A job that deletes objects of any kind has the value grants.JOB.kinds. */}}
{{- $targets := list }}
{{- range $grant := $grants }}
{{- if kindIs "map" $grant }}
{{- $targets = concat $targets ($grant.kinds | default list) }}
{{- end }}
{{- end }}
{{- $anchors := $grants.anchor.anchors | ternary (list "configmaps") list }}
{{- $deleted := concat $anchors $targets }}
{{- $custom := $grants.parents | default list }}
{{- $contents := $grants.contents | default list }}
{{- /* A worker reads these to see whether a target's parent, or what a delete would take along, is protected. */}}
{{- $parents := concat $workloads (list "pods" "persistentvolumeclaims" "services" "jobs.batch" "cronjobs.batch") $custom }}
{{- /* With --reuse-values, any part of grants.cleanup may be absent. */}}
{{- $cleanup := $grants.cleanup | default dict }}
{{- $cleaned := $cleanup.kinds | default list }}
{{- $search := $cleanup.search | default dict }}
{{- /* Each of these says what is read to tell whether an object is unused or idle. */}}
{{- $evidence := empty $cleanup.idle | ternary list (list $kinds.idle) }}
{{- range $resource, $read := $kinds.unused }}
{{- if and $cleanup.unused (has $resource $cleaned) }}
{{- $evidence = append $evidence $read }}
{{- end }}
{{- end }}
{{- $watched := list }}
{{- $nearby := $search.kinds | default list }}
{{- $everywhere := $search.clusterKinds | default list }}
{{- range $read := $evidence }}
{{- $watched = concat $watched $read.watched }}
{{- $nearby = concat $nearby $read.nearby }}
{{- $everywhere = concat $everywhere ($read.everywhere | default list) }}
{{- end }}
{{- range $group := $search.groups }}
{{- $nearby = append $nearby (printf "*.%s" $group) }}
{{- end }}
{{- if $cleanup.keep }}
{{- $nearby = concat $nearby (without $cleaned "namespaces") }}
{{- $everywhere = concat $everywhere (has "namespaces" $cleaned | ternary (list "namespaces") list) }}
{{- end }}
watcher:
  everywhere:
    - {verbs: [list, watch], of: {{ concat $targets ($grants.reload | ternary (list "configmaps") list) (.Values.watchSecrets | ternary (list "secrets") list) | toJson }}}
    - {verbs: [list, watch], of: {{ concat $workloads (list "pods") $anchors $grants.reap.currentId | toJson }}}
    - {verbs: [list, watch], of: {{ concat $grants.adoption.owners $grants.adoption.children $grants.finalizer.owners | toJson }}}
    - {verbs: [list, watch], of: {{ toJson $watched }}}
    - {verbs: [get, list, watch], of: {{ concat (list "namespaces") $rules $grants.anchor.owners $grants.reap.kinds | toJson }}}
    - {verbs: [update], of: {{ toJson $rules }}, subresource: status}
    - {verbs: [create, patch], of: [events]}
    - {verbs: [list, watch], of: [mutatingadmissionpolicies.admissionregistration.k8s.io, mutatingadmissionpolicybindings.admissionregistration.k8s.io]}
    {{- if .Values.registries.usePullSecrets }}
    - {verbs: [list, watch], of: [serviceaccounts]}
  scope:
    - {verbs: [get], of: [secrets]}
    {{- end }}
restarter:
  everywhere:
    - {verbs: [get], of: [namespaces]}
    - {verbs: [list], of: {{ toJson $kinds.rulesByWorker.restarter }}}
  scope:
    {{- if $grants.refresh }}
    - {verbs: [get], of: {{ concat $workloads $custom | toJson }}}
    - {verbs: [get, list], of: [pods]}
    - {verbs: [patch], of: {{ toJson $kinds.rollable }}}
    {{- if .Values.admissionPins }}
    # The restarter checks the admission policy with a dry run, and creates no pod.
    - {verbs: [create], of: [pods]}
    {{- end }}
    {{- end }}
deleter:
  everywhere:
    - {verbs: [get], of: [namespaces]}
    - {verbs: [list], of: {{ toJson $kinds.rulesByWorker.deleter }}}
    - {verbs: [get], of: {{ toJson $grants.reap.currentId }}}
    - {verbs: [list], of: {{ toJson $everywhere }}}
    {{- if or (has "persistentvolumeclaims" $deleted) (has "namespaces" $deleted) }}
    - {verbs: [get, list], of: [persistentvolumes]}
    {{- end }}
  scope:
    {{- if $grants.refresh }}
    - {verbs: [get], of: {{ concat $workloads $custom | toJson }}}
    - {verbs: [get, list, delete], of: [pods]}
    {{- end }}
    - {verbs: [get, delete], of: {{ toJson $deleted }}}
    - {verbs: [list], of: {{ toJson $nearby }}}
    {{- if or $grants.refresh (has "pods" $deleted) }}
    - {verbs: [create], of: [pods], subresource: eviction}
    - {verbs: [list], of: [poddisruptionbudgets.policy]}
    - {verbs: [patch], of: [poddisruptionbudgets.policy], subresource: status}
    {{- end }}
    {{- if $deleted }}
    - {verbs: [get], of: {{ toJson $parents }}}
    - {verbs: [list], of: {{ concat $contents (without $deleted "secrets" "namespaces") | toJson }}}
    {{- end }}
    {{- if $grants.undo }}
    - {verbs: [create], of: {{ without $deleted "secrets" | toJson }}}
    {{- end }}
adopter:
  everywhere:
    - {verbs: [get], of: [namespaces]}
    - {verbs: [list], of: {{ toJson $kinds.rulesByWorker.adopter }}}
  scope:
    - {verbs: [get, list], of: {{ toJson $grants.adoption.owners }}}
    # OwnerReferencesPermissionEnforcement demands the update and the delete. The adopter makes neither.
    - {verbs: [update], of: {{ toJson $grants.adoption.owners }}, subresource: finalizers}
    - {verbs: [get, patch, delete], of: {{ toJson $grants.adoption.children }}}
finalizer:
  everywhere:
    - {verbs: [get], of: [namespaces]}
    - {verbs: [list], of: {{ toJson $kinds.rulesByWorker.finalizer }}}
    {{- if or (has "persistentvolumeclaims" $grants.finalizer.inventory) (has "namespaces" $grants.finalizer.inventory) }}
    - {verbs: [get, list], of: [persistentvolumes]}
    {{- end }}
  scope:
    - {verbs: [get, patch], of: {{ toJson $grants.finalizer.owners }}}
    - {verbs: [list], of: {{ without $grants.finalizer.owners "secrets" | toJson }}}
    - {verbs: [get, delete], of: {{ toJson $grants.finalizer.inventory }}}
    {{- if has "pods" $grants.finalizer.inventory }}
    - {verbs: [create], of: [pods], subresource: eviction}
    - {verbs: [list], of: [poddisruptionbudgets.policy]}
    - {verbs: [patch], of: [poddisruptionbudgets.policy], subresource: status}
    {{- end }}
    {{- if $grants.finalizer.inventory }}
    - {verbs: [get], of: {{ toJson $parents }}}
    - {verbs: [list], of: {{ concat $contents (without $grants.finalizer.inventory "secrets" "namespaces") | toJson }}}
    {{- end }}
    {{- if $grants.undo }}
    - {verbs: [create], of: {{ without $grants.finalizer.inventory "secrets" | toJson }}}
    {{- end }}
{{- end -}}

{{/* Turns a list of such rights into a role's rules. */}}
{{- define "sexton.policyRules" -}}
{{- range $right := . }}
{{- range $resource := $right.of | default list | uniq }}
{{- $parts := splitn "." 2 $resource }}
- apiGroups: [{{ index $parts "_1" | quote }}]
  resources: [{{ list $parts._0 $right.subresource | compact | join "/" | quote }}]
  verbs: {{ toJson $right.verbs }}
{{- end }}
{{- end }}
{{- end -}}
