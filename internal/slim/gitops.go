package slim

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// gitOpsTool goes by field managers too, since Argo CD's older tracking label, app.kubernetes.io/instance, is one
// that every Helm chart sets.
func gitOpsTool(o metav1.Object) string {
	const argo, flux = "Argo CD", "Flux"
	labels := o.GetLabels()
	switch {
	case o.GetAnnotations()["argocd.argoproj.io/tracking-id"] != "" || labels["argocd.argoproj.io/instance"] != "":
		return argo
	case labels["kustomize.toolkit.fluxcd.io/name"] != "" || labels["helm.toolkit.fluxcd.io/name"] != "":
		return flux
	}
	for _, fields := range o.GetManagedFields() {
		if strings.HasPrefix(fields.Manager, "argocd-") {
			return argo
		}
	}
	return ""
}
