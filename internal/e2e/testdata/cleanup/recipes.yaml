# The targets and decoys of each CleanupRule in the manual. The type specimen in specimens_test.go says what the fields mean.

# docs/cleanup.md

old-reports:
  # Nothing reads it.
  - {make: ConfigMap reports/report-1, goes: true}
  # It is the newest that would go.
  - {make: ConfigMap reports/report-2, stays: AmongNewest}
  # A pod mounts it, so it takes no place among the newest.
  - {make: ConfigMap reports/report-3, stays: InUse, by: {make: Pod reports/viewer, pod: {volumes: [{name: v, configMap: {name: report-3}}]}}}
  # It is no report.
  - {make: ConfigMap reports/settings, stays: ConditionFalse}

# docs/recipes.md

completed-pods:
  # It has finished well.
  - {make: Pod done, goes: true, status: {phase: Succeeded}}
  # It has failed.
  - {make: Pod failed, stays: ConditionFalse, status: {phase: Failed}}
  # Its owner keeps it for its logs.
  - {make: Pod step, stays: ConditionFalse, status: {phase: Succeeded}, owned: true, by: {make: Widget}}

missing-images:
  # The kubelet waits before its next pull.
  - {make: Pod backing-off, goes: true, status: {containerStatuses: [{name: app, state: {waiting: {reason: ImagePullBackOff}}}]}}
  # The pull for its init container has just failed.
  - make: Pod init
    goes: true
    pod: {initContainers: [{name: init, image: app}]}
    status: {initContainerStatuses: [{name: init, state: {waiting: {reason: ErrImagePull}}}]}
  # It waits for another reason.
  - {make: Pod creating, stays: ConditionFalse, status: {containerStatuses: [{name: app, state: {waiting: {reason: ContainerCreating}}}]}}
  # It has no status of containers yet.
  - {make: Pod new, stays: ConditionFalse}
  # It runs.
  - {make: Pod running, stays: ConditionFalse, runs: Running, once: Running}

unschedulable-pods:
  # No node has the label that it asks for.
  - {make: Pod picky, goes: true, runs: Running, pod: {nodeSelector: {gpu: enormous}}}
  # A queue holds it back on purpose.
  - {make: Pod gated, stays: ConditionFalse, runs: Running, pod: {schedulingGates: [{name: example.com/queue}]}}
  # No scheduler has looked at it yet.
  - {make: Pod new, stays: ConditionFalse}

job-history:
  # Three of its pipeline are newer.
  - {make: Job build-1, goes: true, runs: Succeeded, once: Complete, metadata: &build {labels: {pipeline: build}}}
  # These are those three.
  - {make: Job build-2, stays: AmongNewest, runs: Succeeded, once: Complete, metadata: *build}
  - {make: Job build-3, stays: AmongNewest, runs: Failed, once: Failed, metadata: *build, spec: {backoffLimit: 0}}
  - {make: Job build-4, stays: AmongNewest, runs: Succeeded, once: Complete, metadata: *build}
  # It has not finished, and so takes no place.
  - {make: Job build-5, stays: ConditionFalse, metadata: *build}
  # It is the only one of its pipeline.
  - {make: Job audit-1, stays: AmongNewest, runs: Succeeded, once: Complete, metadata: {labels: {pipeline: audit}}}

stale-leases:
  # Its holder is long gone.
  - {make: Lease stale, goes: true, spec: {renewTime: "2020-01-01T00:00:00.000000Z"}}
  # It has just been renewed.
  - {make: Lease held, stays: Grace, spec: {renewTime: $NOW}}
  # It has never had a holder.
  - {make: Lease new, stays: ConditionFalse, spec: {}}

generated-configmaps:
  # No revision has it any more.
  - {make: ConfigMap web-7g2hk9t4bc, goes: true}
  # A rollback would need it.
  - make: ConfigMap web-m5f8d6c2tg
    stays: InUse
    says: ReplicaSet generated-configmaps/web-
    by:
      make: Deployment web
      pod: {volumes: [{name: v, configMap: {name: web-m5f8d6c2tg}}]}
      then: {spec: {template: {spec: {volumes: null}}}}
  # Its last ten letters are a word.
  - {make: ConfigMap web-production, stays: ConditionFalse}

scaled-to-zero:
  # It has no replicas.
  - {make: Deployment asleep, goes: true}
  # It has one, though that is not ready.
  - {make: Deployment awake, stays: ConditionFalse, spec: {replicas: 1}}

empty-namespaces:
  # Nothing is in it.
  - {make: Namespace dev-vacant, goes: true}
  # It has a claim.
  - {make: Namespace dev-data, stays: InUse, by: {make: PersistentVolumeClaim dev-data/home}}

dangling-services:
  # Its selector matches nothing.
  - {make: Service orphan, goes: true}
  # Its Deployment is scaled to zero.
  - {make: Service asleep, stays: InUse, by: {make: Deployment}}
  # It would lose its external address.
  - {make: Service public, stays: ConditionFalse, spec: {type: LoadBalancer}}

unused-accounts:
  # Nothing knows of it.
  - {make: ServiceAccount orphan, goes: true}
  # A CronJob runs as it.
  - {make: ServiceAccount nightly, stays: InUse, by: {make: CronJob, pod: {serviceAccountName: nightly}}}

finished-workflows:
  # It finished long ago.
  - {make: Workflow old, goes: true, fields: {status: {phase: Failed, finishedAt: "2020-01-01T00:00:00Z"}}}
  # It has just finished.
  - {make: Workflow recent, stays: Grace, fields: {status: {phase: Succeeded, finishedAt: $NOW}}}
  # It still runs.
  - {make: Workflow running, stays: ConditionFalse, fields: {status: {phase: Running}}}
  # It has no status yet.
  - {make: Workflow new, stays: ConditionFalse}

# docs/migrating.md

no-team:
  # It has no labels at all.
  - {make: Deployment stray, goes: true}
  # Its label is empty, which JMESPath takes for false.
  - {make: StatefulSet blank, goes: true, metadata: {labels: {team: ""}}}
  # It has a team.
  - {make: Deployment claimed, stays: ConditionFalse, metadata: {labels: {team: shop}}}
  # Its annotation overrides the rule.
  - {make: Deployment annotated, stays: ConditionFalse, metadata: {annotations: {janitor/ttl: 4w}}}

ci-claims:
  # Nothing refers to it.
  - {make: PersistentVolumeClaim ci/orphan, goes: true}
  # A DaemonSet does.
  - make: PersistentVolumeClaim ci/cache
    stays: InUse
    by: {make: DaemonSet ci/agent, pod: {volumes: [{name: v, persistentVolumeClaim: {claimName: cache}}]}}

small-trials:
  # It is a trial with no replicas.
  - {make: Deployment trials/small, goes: true, metadata: &trial {labels: {tier: trial}}}
  # It has two.
  - {make: Deployment trials/large, stays: ConditionFalse, metadata: *trial, spec: {replicas: 2}}
  # It is no trial.
  - {make: Deployment trials/other, stays: OutOfScope, says: selector}

scratch-secrets:
  # Its name says so.
  - {make: Secret scratch-1, goes: true}
  # Its name does not.
  - {make: Secret database, stays: ConditionFalse}

kyverno-ttl:
  # Its time is up.
  - {make: ConfigMap brief, goes: true, metadata: {labels: {cleanup.kyverno.io/ttl: 1s}}}
  # Its time is not.
  - {make: ConfigMap lasting, stays: Grace, metadata: {labels: {cleanup.kyverno.io/ttl: 4h}}}
  # CEL has no unit for days.
  - {make: ConfigMap days, stays: ExpressionFailed, metadata: {labels: {cleanup.kyverno.io/ttl: 1d}}}
  # Nor is a date a length.
  - {make: ConfigMap dated, stays: ExpressionFailed, metadata: {labels: {cleanup.kyverno.io/ttl: "2020-01-01"}}}
  # It has no such label.
  - {make: ConfigMap plain, stays: ConditionFalse}
