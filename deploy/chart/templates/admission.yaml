{{- if .Values.admissionPins }}
{{- $version := "" }}
{{- range list "v1alpha1" "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $version = . }}
{{- end }}
{{- end }}
{{- /* `helm template` knows no kinds, and is given the stable version. */}}
{{- if and (not $version) (.Capabilities.APIVersions.Has "v1/Pod") }}
{{- fail "admissionPins needs MutatingAdmissionPolicy, which this cluster does not serve; `sexton admission` says how to switch it on" }}
{{- end }}
{{- $policy := .Files.Get "files/admission.yaml" }}
{{- $policy = replace "admissionregistration.k8s.io/v1\n" (printf "admissionregistration.k8s.io/%s\n" ($version | default "v1")) $policy }}
{{ replace ": sexton-pins\n" (printf ": %s.%s-pins\n" .Release.Namespace (include "sexton.name" .)) $policy }}
{{- end }}
