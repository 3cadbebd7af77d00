package deploy

import (
	_ "embed" // For the directive below.
	"strings"
)

//go:embed chart/files/admission.yaml
var admission string

// AdmissionLabels selects the admission policy and its binding, whatever they are called.
const AdmissionLabels = "app.kubernetes.io/name=sexton,app.kubernetes.io/component=admission-pins"

// Admission returns the manifests of the admission policy and its binding, at an API version.
func Admission(apiVersion string) string {
	return strings.ReplaceAll(admission, "apiVersion: admissionregistration.k8s.io/v1\n", "apiVersion: "+apiVersion+"\n")
}
