# The targets and decoys of each clean-up preset. The type specimen in specimens_test.go says what the fields mean.
# Those of old-pods are in presets_test.go. A Widget stands in for any custom resource, and a Fleet for a cluster-scoped one.

failed-pods:
  # The kubelet has evicted it.
  - {make: Pod evicted, goes: true, status: {phase: Failed, reason: Evicted}}
  # Its container has exited with an error.
  - {make: Pod crashed, goes: true, runs: Failed, once: Failed}
  # It has finished well.
  - {make: Pod succeeded, stays: ConditionFalse, runs: Succeeded, once: Succeeded}
  # It still runs.
  - {make: Pod running, stays: ConditionFalse, runs: Running, once: Running}
  # It has yet to start.
  - {make: Pod pending, stays: ConditionFalse}
  # Somebody wants to read its logs.
  - {make: Pod evidence, stays: Protected, metadata: {annotations: {sexton.dev/protect: "true"}}, status: {phase: Failed}}

finished-jobs:
  # It has completed.
  - {make: Job complete, goes: true, runs: Succeeded, once: Complete}
  # It has failed for good.
  - {make: Job failed, goes: true, runs: Failed, once: Failed, spec: {backoffLimit: 0}}
  # It still runs.
  - {make: Job running, stays: ConditionFalse, runs: Running}
  # It has a true condition, but another one.
  - {make: Job suspended, stays: ConditionFalse, once: Suspended, spec: {suspend: true}}
  # Its CronJob keeps a history.
  - {make: Job nightly, stays: ConditionFalse, runs: Succeeded, once: Complete, owned: true, by: {make: CronJob}}
  # Kubernetes will delete it.
  - {make: Job timed, stays: ConditionFalse, runs: Succeeded, once: Complete, spec: {ttlSecondsAfterFinished: 86400}}
  # The next upgrade of its Helm release would run it again.
  - make: Job migration
    stays: ConditionFalse
    runs: Succeeded
    once: Complete
    metadata: {annotations: {meta.helm.sh/release-name: shop}}
  # Flux would run it again.
  - {make: Job seed, stays: GitOpsManaged, runs: Succeeded, once: Complete, metadata: {labels: {kustomize.toolkit.fluxcd.io/name: shop}}}

released-volumes:
  # Its claim is gone.
  - make: PersistentVolume released
    goes: true
    once: Released
    spec: {persistentVolumeReclaimPolicy: Retain, claimRef: &gone {namespace: released-volumes, name: gone, uid: gone}}
  # Its driver has yet to delete the disk, and needs the object for that.
  - {make: PersistentVolume reclaimed, stays: ConditionFalse, once: Released, spec: {persistentVolumeReclaimPolicy: Delete, claimRef: *gone}}
  # It waits for its first claim.
  - {make: PersistentVolume available, stays: ConditionFalse, once: Available}
  # It has a claim.
  - make: PersistentVolume bound
    stays: ConditionFalse
    once: Bound
    spec: {claimRef: {namespace: released-volumes, name: bound}}
    by: {make: PersistentVolumeClaim}
  # Somebody means to bind it again.
  - make: PersistentVolume archive
    stays: Protected
    once: Released
    metadata: {labels: {sexton.dev/protect: "true"}}
    spec: {claimRef: *gone}

unused-configmaps:
  # Nothing knows of it.
  - {make: ConfigMap orphan, goes: true}
  # The Secret of this name is in use.
  - {make: ConfigMap other-kind, goes: true, by: {make: Pod, pod: {volumes: [{name: v, secret: {secretName: other-kind}}]}}}
  # The ConfigMap of this name in another namespace is in use.
  - make: ConfigMap twin
    goes: true
    by: {make: Pod next-door/twin, pod: {volumes: [{name: v, configMap: {name: twin}}]}}
  # That is the one.
  - {make: ConfigMap next-door/twin, stays: InUse, says: Pod next-door/twin}
  # Its name is only a part of those that are mentioned.
  - {make: ConfigMap routes, goes: true, by: {make: Widget, spec: {files: [routes-v2, old-routes, routes.yaml]}}}
  # What a custom resource in another namespace mentions is taken to be in that one.
  - {make: ConfigMap far-off, goes: true, by: {make: Widget next-door/far-off, spec: {configMap: far-off}}}
  # A status reports, and asks for nothing.
  - {make: ConfigMap reported, goes: true, by: {make: Widget, spec: {}, fields: {status: {lastSeen: reported}}}}

  # A pod mounts it.
  - {make: ConfigMap mounted, stays: InUse, by: {make: Pod, pod: {volumes: [{name: v, configMap: {name: mounted}}]}}}
  # A container takes one variable from it, and could do without.
  - make: ConfigMap variable
    stays: InUse
    by:
      make: Pod
      pod: {containers: [{name: app, image: app, env: [{name: A, valueFrom: {configMapKeyRef: {name: variable, key: a, optional: true}}}]}]}
  # Only an init container takes its environment from it.
  - make: ConfigMap init-env
    stays: InUse
    by: {make: Pod, pod: {initContainers: [{name: init, image: app, envFrom: [{configMapRef: {name: init-env}}]}]}}
  # It is one source of a projected volume.
  - make: ConfigMap projected
    stays: InUse
    by: {make: Pod, pod: {volumes: [{name: v, projected: {sources: [{configMap: {name: projected}}]}}]}}
  # Its Deployment is scaled to zero.
  - {make: ConfigMap asleep, stays: InUse, by: {make: Deployment, pod: {volumes: [{name: v, configMap: {name: asleep}}]}}}
  # Its CronJob has no pod between two runs.
  - {make: ConfigMap nightly, stays: InUse, by: {make: CronJob, pod: {volumes: [{name: v, configMap: {name: nightly}}]}}}
  # Its Job is suspended.
  - make: ConfigMap queued
    stays: InUse
    by: {make: Job, spec: {suspend: true}, pod: {volumes: [{name: v, configMap: {name: queued}}]}}
  # Only a Deployment's old ReplicaSet has it, and a rollback would need it.
  - make: ConfigMap former
    stays: InUse
    says: ReplicaSet unused-configmaps/former-
    by: {make: Deployment, pod: {volumes: [{name: v, configMap: {name: former}}]}, then: &unmount {spec: {template: {spec: {volumes: null}}}}}
  # Only a StatefulSet's old revision has it.
  - make: ConfigMap former-db
    stays: InUse
    says: ControllerRevision unused-configmaps/former-db-
    by: {make: StatefulSet, pod: {volumes: [{name: v, configMap: {name: former-db}}]}, then: *unmount}
  # Only a DaemonSet's old revision has it.
  - make: ConfigMap former-agent
    stays: InUse
    says: ControllerRevision unused-configmaps/former-agent-
    by: {make: DaemonSet, pod: {volumes: [{name: v, configMap: {name: former-agent}}]}, then: *unmount}
  # It has an owner.
  - {make: ConfigMap owned, stays: InUse, says: it belongs to Widget owned, owned: true, by: {make: Widget}}
  # Its delete would take along what it owns.
  - {make: ConfigMap parent, stays: InUse, says: Deployment unused-configmaps/child}
  - {make: Deployment child, owned: true, by: {find: ConfigMap parent}}
  # The same, for a kind that the rule does not watch.
  - {make: ConfigMap guardian, stays: Mentioned, says: Secret unused-configmaps/ward would go with it}
  - {make: Secret ward, owned: true, by: {find: ConfigMap guardian}}
  # Kubernetes puts it into every namespace.
  - {find: ConfigMap kube-root-ca.crt, stays: InUse, says: Kubernetes keeps it}
  # The cloud's control plane reads it, and the rule names kube-system.
  - {make: ConfigMap kube-system/aws-auth, stays: InUse, says: Kubernetes keeps it}
  # Helm keeps the history of a release in it.
  - {find: ConfigMap sh.helm.release.v1.shop.v1, stays: InUse, says: Helm's record}
  # Helm has installed it.
  - {find: ConfigMap from-chart, stays: InUse, says: part of a Helm release}
  # A sidecar finds it by its label.
  - {make: ConfigMap dashboard, stays: InUse, says: Grafana, metadata: {labels: {grafana_dashboard: "1"}}}
  # A controller elects its leader with it.
  - {make: ConfigMap leader, stays: InUse, says: lock, metadata: {annotations: {control-plane.alpha.kubernetes.io/leader: "{}"}}}
  # Argo CD would make it again.
  - make: ConfigMap synced
    stays: GitOpsManaged
    says: Argo CD
    metadata: {annotations: {argocd.argoproj.io/tracking-id: "shop:/ConfigMap:unused-configmaps/synced"}}
  # So would Flux.
  - {make: ConfigMap reconciled, stays: GitOpsManaged, says: Flux, metadata: {labels: {kustomize.toolkit.fluxcd.io/name: shop}}}
  # Its author knows of a reader that Sexton cannot see.
  - {make: ConfigMap read-by-name, stays: Protected, metadata: {annotations: {sexton.dev/protect: "true"}}}
  # It is never to expire.
  - {make: ConfigMap lasting, stays: Protected, metadata: {annotations: {sexton.dev/ttl: forever}}}
  # It has asked the same of kube-janitor.
  - {make: ConfigMap exempt, stays: Protected, says: kube-janitor, metadata: {annotations: {janitor/ttl: forever}}}
  # A workflow's template will give it to the pods of the next run.
  - {make: ConfigMap steps, stays: Mentioned, by: {make: Widget, spec: {templates: [{volumes: [{configMap: {name: steps}}]}]}}}
  # A cluster-scoped custom resource names it.
  - {make: ConfigMap bundle, stays: Mentioned, by: {make: Fleet, spec: {sources: [{configMap: unused-configmaps/bundle}]}}}
  # A program is told its name.
  - make: ConfigMap flagged
    stays: Mentioned
    by: {make: Deployment, pod: {containers: [{name: app, image: app, args: [--configmap=$(NAMESPACE)/flagged]}]}}
  # A role lets some program read just this one.
  - make: ConfigMap granted
    stays: Mentioned
    by: {make: Role, fields: {rules: [{apiGroups: [""], resources: [configmaps], verbs: [get], resourceNames: [granted]}]}}

unused-secrets:
  # Nothing knows of it.
  - {make: Secret orphan, goes: true}
  # The ConfigMap of this name is in use.
  - {make: Secret other-kind, goes: true, by: {make: Pod, pod: {volumes: [{name: v, configMap: {name: other-kind}}]}}}
  # A ServiceAccount of another namespace lists a Secret of this name.
  - {make: Secret twin, goes: true, by: {make: ServiceAccount over-the-road/twin, fields: {secrets: [{name: twin}]}}}
  # Its name is only the start of the one that is mentioned.
  - {make: Secret shop-tls, goes: true, by: {make: Widget, spec: {secretName: shop-tls-2027}}}

  # A pod mounts it.
  - {make: Secret mounted, stays: InUse, by: {make: Pod, pod: {volumes: [{name: v, secret: {secretName: mounted}}]}}}
  # Only an init container takes a variable from it.
  - make: Secret init-variable
    stays: InUse
    by:
      make: Pod
      pod: {initContainers: [{name: init, image: app, env: [{name: A, valueFrom: {secretKeyRef: {name: init-variable, key: a}}}]}]}
  # A pod pulls its image with it.
  - {make: Secret pull, stays: InUse, by: {make: Pod, pod: {imagePullSecrets: [{name: pull}]}}}
  # It is one source of a projected volume.
  - make: Secret projected
    stays: InUse
    by: {make: Pod, pod: {volumes: [{name: v, projected: {sources: [{secret: {name: projected}}]}}]}}
  # The driver of a pod's volume logs in with it.
  - make: Secret driver
    stays: InUse
    by: {make: Pod, pod: {volumes: [{name: v, csi: {driver: example.com, nodePublishSecretRef: {name: driver}}}]}}
  # Only a Deployment's old ReplicaSet has it.
  - make: Secret former
    stays: InUse
    says: ReplicaSet unused-secrets/former-
    by: {make: Deployment, pod: {volumes: [{name: v, secret: {secretName: former}}]}, then: *unmount}
  # A ServiceAccount lists it, and no pod does.
  - {make: Secret listed, stays: InUse, by: {make: ServiceAccount, fields: {secrets: [{name: listed}]}}}
  # A ServiceAccount gives it to its future pods to pull with.
  - {make: Secret account-pull, stays: InUse, by: {make: ServiceAccount, fields: {imagePullSecrets: [{name: account-pull}]}}}
  # An Ingress serves its certificate.
  - make: Secret certificate
    stays: InUse
    by: {make: Ingress, spec: {tls: [{secretName: certificate}], defaultBackend: &backend {service: {name: web, port: {number: 80}}}}}
  # It is a ServiceAccount's token, which may be in use anywhere.
  - make: Secret token
    stays: InUse
    says: Kubernetes keeps it
    metadata: {annotations: {kubernetes.io/service-account.name: token}}
    fields: {type: kubernetes.io/service-account-token}
    by: {make: ServiceAccount}
  # Helm keeps the history of a release in it.
  - {find: Secret sh.helm.release.v1.shop.v1, stays: InUse, says: Helm's record}
  # Helm has installed it.
  - {find: Secret from-chart, stays: InUse, says: part of a Helm release}
  # A controller copies it to the namespaces that use it.
  - make: Secret original
    stays: InUse
    says: copies it elsewhere
    metadata: {annotations: {reflector.v1.k8s.emberstack.com/reflection-allowed: "true"}}
  # An Ingress's annotation asks for the passwords in it.
  - make: Secret passwords
    stays: Mentioned
    by: {make: Ingress, metadata: {annotations: {nginx.ingress.kubernetes.io/auth-secret: passwords}}, spec: {defaultBackend: *backend}}
  # A proxy's own kind of route serves its certificate.
  - {make: Secret route-tls, stays: Mentioned, by: {make: Widget, spec: {tls: {secretName: route-tls}}}}
  # So does a mesh's gateway, which has another word for it.
  - {make: Secret gateway-tls, stays: Mentioned, by: {make: Widget, spec: {servers: [{tls: {credentialName: gateway-tls}}]}}}
  # A database's operator logs in with it.
  - {make: Secret superuser, stays: Mentioned, by: {make: Widget, spec: {superuserSecret: {name: superuser}}}}
  # A workflow's template will give it to the pods of the next run.
  - {make: Secret deploy-key, stays: Mentioned, by: {make: Widget, spec: {templates: [{envFrom: [{secretRef: {name: deploy-key}}]}]}}}
  # A cluster-scoped issuer signs with it.
  - {make: Secret signing-key, stays: Mentioned, by: {make: Fleet, spec: {ca: {secretName: signing-key}}}}
  # A StorageClass has volumes made with it.
  - make: Secret provisioner
    stays: Mentioned
    by: {make: StorageClass, fields: {provisioner: example.com, parameters: {csi.storage.k8s.io/provisioner-secret-name: provisioner}}}

unused-claims:
  # Nothing knows of it.
  - {make: PersistentVolumeClaim orphan, goes: true}
  # That it has a volume does not show that anything uses it.
  - make: PersistentVolumeClaim only-bound
    goes: true
    once: Bound
    by: {make: PersistentVolume, spec: {persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: unused-claims, name: only-bound}}}
  # It begins like the claims of a StatefulSet, but has no ordinal.
  - {make: PersistentVolumeClaim data-db-copy, goes: true}
  # Its StatefulSet is gone.
  - {make: PersistentVolumeClaim data-cache-0, goes: true}

  # A pod mounts it.
  - make: PersistentVolumeClaim mounted
    stays: InUse
    by: {make: Pod, pod: {volumes: [{name: v, persistentVolumeClaim: {claimName: mounted}}]}}
  # Its CronJob has no pod between two runs.
  - make: PersistentVolumeClaim nightly
    stays: InUse
    by: {make: CronJob, pod: {volumes: [{name: v, persistentVolumeClaim: {claimName: nightly}}]}}
  # Kubernetes has made it for a pod's ephemeral volume, so no field has its name.
  - find: PersistentVolumeClaim build-scratch
    stays: InUse
    says: it belongs to Pod build
    by:
      make: Pod build
      pod:
        volumes:
          - name: scratch
            ephemeral: {volumeClaimTemplate: {spec: &small {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}}
  # Its StatefulSet was scaled down, and will want it when it is scaled up.
  - make: PersistentVolumeClaim data-db-3
    stays: InUse
    by: {make: StatefulSet db, spec: {replicas: 1, volumeClaimTemplates: [{metadata: {name: data}, spec: *small}]}}
  # A claim that a pod mounts is to be cloned from it.
  - make: PersistentVolumeClaim golden
    stays: InUse
    by:
      make: PersistentVolumeClaim clone
      spec: {dataSource: {kind: PersistentVolumeClaim, name: golden}}
      by: {make: Pod, pod: {volumes: [{name: v, persistentVolumeClaim: {claimName: clone}}]}}
  # A workflow's template will give it to the pods of the next run.
  - make: PersistentVolumeClaim workspace
    stays: Mentioned
    by: {make: Widget, spec: {volumes: [{persistentVolumeClaim: {claimName: workspace}}]}}

# The preset's brake allows five Namespaces, and with so short a `for` the busy ones count too.
idle-previews:
  # Its Deployment runs, and nobody touches it.
  - {make: Namespace preview-forgotten, goes: true, by: {make: Deployment preview-forgotten/web, runs: Running, spec: {replicas: 1}}}
  # A new label is no new spec, and a ConfigMap is no workload.
  - make: Namespace pr-labelled
    goes: true
    by: {make: Deployment pr-labelled/web, churn: "{metadata: {labels: {seen: '%d'}}}"}
  - {make: ConfigMap pr-labelled/notes, churn: "{data: {count: '%d'}}"}
  # Its Deployment keeps getting a new spec.
  - make: Namespace preview-busy
    stays: Grace
    by: {make: Deployment preview-busy/web, churn: "{spec: {minReadySeconds: %d}}"}
  # So does its CronJob.
  - make: Namespace pr-scheduled
    stays: Grace
    by: {make: CronJob pr-scheduled/report, churn: "{spec: {startingDeadlineSeconds: %d}}"}
  # Something in it is protected.
  - make: Namespace review-precious
    stays: ProtectedContents
    says: ConfigMap review-precious/results
    by: {make: ConfigMap review-precious/results, metadata: {labels: {sexton.dev/protect: "true"}}}
  # It is no preview.
  - {make: Namespace production, stays: OutOfScope}

# These three have no preset, and get that of unused-configmaps with another kind.

unused-serviceaccounts:
  # Nothing knows of it.
  - {make: ServiceAccount orphan, goes: true}
  # A subject without a namespace is in that of its binding.
  - make: ServiceAccount twin
    goes: true
    by:
      make: RoleBinding upstairs/twin
      fields: {roleRef: &view {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: twin}]}
  # A user of this name is bound.
  - {make: ServiceAccount namesake, goes: true, by: {make: RoleBinding, fields: {roleRef: *view, subjects: [{kind: User, name: namesake}]}}}

  # Its long-lived token may log in elsewhere, and would go with it.
  - {make: ServiceAccount robot, stays: Mentioned, says: Secret unused-serviceaccounts/robot-token would go with it}
  - make: Secret robot-token
    metadata: {annotations: {kubernetes.io/service-account.name: robot}}
    fields: {type: kubernetes.io/service-account-token}
  # A pod that names no account gets this one.
  - {find: ServiceAccount default, stays: InUse, says: Kubernetes keeps it}
  # Its Deployment is scaled to zero.
  - {make: ServiceAccount asleep, stays: InUse, by: {make: Deployment, pod: {serviceAccountName: asleep}}}
  # Another namespace gives it rights.
  - make: ServiceAccount guest
    stays: InUse
    by:
      make: RoleBinding upstairs/guest
      fields: {roleRef: *view, subjects: [{kind: ServiceAccount, namespace: unused-serviceaccounts, name: guest}]}
  # It has rights in the whole cluster, under its name as a user.
  - make: ServiceAccount auditor
    stays: InUse
    by:
      make: ClusterRoleBinding
      fields: {roleRef: *view, subjects: [{kind: User, name: "system:serviceaccount:unused-serviceaccounts:auditor"}]}
  # A controller acts in its name, with no pod.
  - {make: ServiceAccount applier, stays: Mentioned, by: {make: Widget, spec: {serviceAccountName: applier}}}

unused-services:
  # Its selector matches nothing.
  - {make: Service orphan, goes: true}
  # Its selector matches a pod of another namespace.
  - {make: Service twin, goes: true, by: {make: Pod downstairs/twin}}
  # A pod has only one of its two labels.
  - {make: Service canary, goes: true, spec: {selector: {app: canary, track: new}}, by: {make: Pod}}

  # It selects a pod that is not ready, and so has no endpoint.
  - {make: Service starting, stays: InUse, by: {make: Pod}}
  # Its Deployment is scaled to zero.
  - {make: Service asleep, stays: InUse, by: {make: Deployment}}
  # It is an alias in DNS, and never has endpoints.
  - {make: Service alias, stays: InUse, says: does not go by a selector, spec: {type: ExternalName, externalName: db.example.com}}
  # Somebody else writes its endpoints.
  - {make: Service manual, stays: InUse, says: does not go by a selector, spec: {selector: null}}
  # An Ingress leads to it.
  - {make: Service web, stays: InUse, by: {make: Ingress, spec: {rules: [{http: {paths: [{path: /, pathType: Prefix, backend: *backend}]}}]}}}
  # It gives the pods of a StatefulSet their names.
  - {make: Service peers, stays: InUse, by: {make: StatefulSet db, spec: {serviceName: peers}}}
  # A custom route has it in a host name.
  - {make: Service upstream, stays: Mentioned, by: {make: Widget, spec: {host: upstream.unused-services.svc.cluster.local}}}
  # An admission webhook is behind it. That has no rules, and so is never called.
  - make: Service hook
    stays: Mentioned
    by:
      make: ValidatingWebhookConfiguration
      fields:
        webhooks:
          - name: hook.example.com
            sideEffects: None
            admissionReviewVersions: [v1]
            clientConfig: {service: {namespace: unused-services, name: hook}}

unused-namespaces:
  # It has only what Kubernetes puts into each.
  - {make: Namespace vacant, goes: true}
  # A ConfigMap does not keep it.
  - {make: Namespace littered, goes: true, by: {make: ConfigMap littered/left-over}}

  # It has a pod.
  - {make: Namespace with-pod, stays: InUse, by: {make: Pod with-pod/shell}}
  # It has a Deployment that is scaled to zero.
  - {make: Namespace with-workload, stays: InUse, by: {make: Deployment with-workload/web}}
  # It has a claim.
  - {make: Namespace with-claim, stays: InUse, by: {make: PersistentVolumeClaim with-claim/data}}
  # Kubernetes needs it, and the rule names it.
  - {find: Namespace default, stays: InUse, says: Kubernetes keeps it}
  # A cluster-scoped custom resource deploys to it.
  - {make: Namespace destination, stays: Mentioned, by: {make: Fleet, spec: {targetNamespace: destination}}}
