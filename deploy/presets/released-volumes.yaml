# PersistentVolumes whose claim is gone, and that Kubernetes has retained.
# Only the object goes. The disk behind it stays, and nothing in the cluster names it any more.
# This rule deletes, so it is printed in DryRun mode. Read `sexton log`, then set mode: Enforce and irreversible: true.
apiVersion: sexton.dev/v1alpha1
kind: CleanupRule
metadata:
  name: released-volumes
spec:
  mode: DryRun
  namespaces: ["*"]
  kinds: [{apiVersion: v1, kind: PersistentVolume}]
  when: |-
    // its claim is gone, and Kubernetes has retained it
    object.status.phase == 'Released' && object.spec.persistentVolumeReclaimPolicy == 'Retain'
  for: 30d
  irreversible: false
  brake: {deletes: 100, per: 10m}
