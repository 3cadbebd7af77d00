package facts

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/usage"
)

// addWorkload notes the references of a pod, or of an object that has a pod template. Any other kind has none.
func (l *referenceList) addWorkload(kind kinds.Kind, object runtime.Object, name string) error {
	if pod, isPod := object.(*corev1.Pod); isPod {
		l.addPod(pod.Labels, &pod.Spec)
		return nil
	}
	workload, err := readWorkload(kind, object)
	if workload.Template == nil || err != nil {
		return err
	}
	l.addPod(workload.Template.Labels, &workload.Template.Spec)
	l.add(kinds.Service, workload.Service)
	for i := range workload.Claims {
		claim := &workload.Claims[i]
		// Every ordinal counts, since the claims of a workload that was scaled down are meant to be there when it is scaled up.
		l.addKey(kinds.Claim, usage.ClaimsKey(l.namespace, clip(claim.Name+"-"+name)))
		l.addClaimSpec(&claim.Spec)
	}
	return nil
}

// readWorkload returns the spec of an object that has a pod template. The template is nil for any other kind.
func readWorkload(kind kinds.Kind, object runtime.Object) (kinds.WorkloadSpec, error) {
	if row := kinds.Workloads.Find(kind); row != nil {
		return row.Read(object)
	}
	paths := kind.Templates()
	if kind == kinds.RevisionKind { // A revision holds the patch that a rollback would apply.
		paths = [][]string{{"data", "spec", "template"}}
	}
	untyped, isUntyped := object.(*unstructured.Unstructured)
	if len(paths) == 0 || !isUntyped {
		return kinds.WorkloadSpec{}, nil
	}
	// The last template is that of the pods. The revision of an operator's own kind may have anything in its place.
	found, _, _ := unstructured.NestedFieldNoCopy(untyped.Object, paths[len(paths)-1]...)
	if asMap(found) == nil {
		return kinds.WorkloadSpec{}, nil
	}
	template := &corev1.PodTemplateSpec{}
	return kinds.WorkloadSpec{Template: template}, runtime.DefaultUnstructuredConverter.FromUnstructured(asMap(found), template)
}

func (l *referenceList) addPod(labels map[string]string, spec *corev1.PodSpec) {
	if len(labels) > 0 && l.only == kinds.Service {
		l.addKey(kinds.Service, usage.LabelsKey(l.namespace, labels))
	}
	l.addSources(spec)
	for i := range spec.EphemeralContainers {
		l.addEnvironment(spec.EphemeralContainers[i].Env, spec.EphemeralContainers[i].EnvFrom)
	}
	for _, secret := range spec.ImagePullSecrets {
		l.add(kinds.Secret, secret.Name)
	}
	l.add(kinds.ServiceAccount, cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount))
	l.add(kinds.Service, spec.Subdomain)
	for i := range spec.Volumes {
		volume := &spec.Volumes[i].VolumeSource
		l.add(kinds.Secret, secretOfDriver(volume))
		if volume.PersistentVolumeClaim != nil {
			l.add(kinds.Claim, volume.PersistentVolumeClaim.ClaimName)
		}
		// The claim of an ephemeral volume has its pod for an owner, but may be cloned from another.
		if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
			l.addClaimSpec(&volume.Ephemeral.VolumeClaimTemplate.Spec)
		}
	}
	// Every pod has this one, and it is kept in any case.
	l.found = slices.DeleteFunc(l.found, func(key string) bool { return key == usage.Key(kinds.ConfigMap.Name, l.namespace, rootCA) })
}

// secretOfDriver returns the name of the Secret with which a volume's driver logs in, or "".
func secretOfDriver(volume *corev1.VolumeSource) string {
	var secret *corev1.LocalObjectReference
	switch {
	case volume.AzureFile != nil:
		return volume.AzureFile.SecretName
	case volume.CSI != nil:
		secret = volume.CSI.NodePublishSecretRef
	case volume.CephFS != nil:
		secret = volume.CephFS.SecretRef
	case volume.Cinder != nil:
		secret = volume.Cinder.SecretRef
	case volume.FlexVolume != nil:
		secret = volume.FlexVolume.SecretRef
	case volume.ISCSI != nil:
		secret = volume.ISCSI.SecretRef
	case volume.RBD != nil:
		secret = volume.RBD.SecretRef
	case volume.ScaleIO != nil:
		secret = volume.ScaleIO.SecretRef
	case volume.StorageOS != nil:
		secret = volume.StorageOS.SecretRef
	}
	if secret == nil {
		return ""
	}
	return secret.Name
}
