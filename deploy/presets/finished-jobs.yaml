# Jobs that have completed or failed, with their pods.
# It leaves a Job alone if something else sees to it, or would run it again: an owner such as a CronJob,
# ttlSecondsAfterFinished, or a Helm release.
# This rule deletes, so it is printed in DryRun mode. Read `sexton log`, then set mode: Enforce.
apiVersion: sexton.dev/v1alpha1
kind: CleanupRule
metadata:
  name: finished-jobs
spec:
  mode: DryRun
  namespaces: ["*"]
  kinds: [{apiVersion: batch/v1, kind: Job}]
  when: |-
    // it has finished, and nothing else sees to it
    object.?status.?conditions.orValue([]).exists(c, c.type in ['Complete', 'Failed'] && c.status == 'True')
    && !has(object.metadata.ownerReferences)
    && !has(object.spec.ttlSecondsAfterFinished)
    && !object.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()
  for: 1d
  brake: {deletes: 100, per: 10m}
