# `make generate` writes this file from the tables of jobs, of workload kinds and of what can be unused.
idle:
  nearby:
  - pods
  - deployments.apps
  - statefulsets.apps
  - daemonsets.apps
  - replicasets.apps
  - jobs.batch
  - cronjobs.batch
  - replicationcontrollers
  watched:
  - pods
  - deployments.apps
  - statefulsets.apps
  - daemonsets.apps
  - replicasets.apps
  - jobs.batch
  - cronjobs.batch
  - replicationcontrollers
rollable:
- deployments.apps
- statefulsets.apps
- daemonsets.apps
- cronjobs.batch
- rollouts.argoproj.io
rules:
- refreshrules.sexton.dev
- adoptionrules.sexton.dev
- finalizerrules.sexton.dev
- anchorrules.sexton.dev
- reaprules.sexton.dev
- expiryrules.sexton.dev
- cleanuprules.sexton.dev
rulesByWorker:
  adopter:
  - adoptionrules.sexton.dev
  deleter:
  - refreshrules.sexton.dev
  - anchorrules.sexton.dev
  - reaprules.sexton.dev
  - expiryrules.sexton.dev
  - cleanuprules.sexton.dev
  finalizer:
  - finalizerrules.sexton.dev
  restarter:
  - refreshrules.sexton.dev
unused:
  configmaps:
    everywhere:
    - clusterroles.rbac.authorization.k8s.io
    - ingressclasses.networking.k8s.io
    - validatingadmissionpolicybindings.admissionregistration.k8s.io
    nearby:
    - pods
    - deployments.apps
    - statefulsets.apps
    - daemonsets.apps
    - replicasets.apps
    - jobs.batch
    - cronjobs.batch
    - replicationcontrollers
    - controllerrevisions.apps
    - configmaps
    - podtemplates
    - roles.rbac.authorization.k8s.io
    - ingresses.networking.k8s.io
    - persistentvolumeclaims
    - services
    - serviceaccounts
    - rolebindings.rbac.authorization.k8s.io
    - limitranges
    - resourcequotas
    - horizontalpodautoscalers.autoscaling
    - networkpolicies.networking.k8s.io
    - poddisruptionbudgets.policy
    watched:
    - pods
    - deployments.apps
    - statefulsets.apps
    - daemonsets.apps
    - replicasets.apps
    - jobs.batch
    - cronjobs.batch
    - replicationcontrollers
    - controllerrevisions.apps
    - configmaps
  namespaces:
    nearby:
    - pods
    - deployments.apps
    - statefulsets.apps
    - daemonsets.apps
    - replicasets.apps
    - jobs.batch
    - cronjobs.batch
    - replicationcontrollers
    - persistentvolumeclaims
    watched:
    - pods
    - deployments.apps
    - statefulsets.apps
    - daemonsets.apps
    - replicasets.apps
    - jobs.batch
    - cronjobs.batch
    - replicationcontrollers
    - namespaces
    - persistentvolumeclaims
  persistentvolumeclaims:
    nearby:
    - pods
    - deployments.apps
    - statefulsets.apps
    - daemonsets.apps
    - replicasets.apps
    - jobs.batch
    - cronjobs.batch
    - replicationcontrollers
    - controllerrevisions.apps
    - persistentvolumeclaims
    - podtemplates
    - configmaps
    - services
    - serviceaccounts
    - rolebindings.rbac.authorization.k8s.io
    - limitranges
    - resourcequotas
    - horizontalpodautoscalers.autoscaling
    - networkpolicies.networking.k8s.io
    - poddisruptionbudgets.policy
    watched:
    - pods
    - deployments.apps
    - statefulsets.apps
    - daemonsets.apps
    - replicasets.apps
    - jobs.batch
    - cronjobs.batch
    - replicationcontrollers
    - controllerrevisions.apps
    - persistentvolumeclaims
  secrets:
    everywhere:
    - clusterroles.rbac.authorization.k8s.io
    - ingressclasses.networking.k8s.io
    - validatingadmissionpolicybindings.admissionregistration.k8s.io
    - persistentvolumes
    - storageclasses.storage.k8s.io
    nearby:
    - pods
    - deployments.apps
    - statefulsets.apps
    - daemonsets.apps
    - replicasets.apps
    - jobs.batch
    - cronjobs.batch
    - replicationcontrollers
    - controllerrevisions.apps
    - secrets
    - serviceaccounts
    - ingresses.networking.k8s.io
    - podtemplates
    - roles.rbac.authorization.k8s.io
    - persistentvolumeclaims
    - configmaps
    - services
    - rolebindings.rbac.authorization.k8s.io
    - limitranges
    - resourcequotas
    - horizontalpodautoscalers.autoscaling
    - networkpolicies.networking.k8s.io
    - poddisruptionbudgets.policy
    watched:
    - pods
    - deployments.apps
    - statefulsets.apps
    - daemonsets.apps
    - replicasets.apps
    - jobs.batch
    - cronjobs.batch
    - replicationcontrollers
    - controllerrevisions.apps
    - secrets
    - serviceaccounts
    - ingresses.networking.k8s.io
  serviceaccounts:
    everywhere:
    - rolebindings.rbac.authorization.k8s.io
    - clusterrolebindings.rbac.authorization.k8s.io
    - clusterroles.rbac.authorization.k8s.io
    nearby:
    - pods
    - deployments.apps
    - statefulsets.apps
    - daemonsets.apps
    - replicasets.apps
    - jobs.batch
    - cronjobs.batch
    - replicationcontrollers
    - controllerrevisions.apps
    - serviceaccounts
    - podtemplates
    - roles.rbac.authorization.k8s.io
    - persistentvolumeclaims
    - configmaps
    - services
    - rolebindings.rbac.authorization.k8s.io
    - limitranges
    - resourcequotas
    - horizontalpodautoscalers.autoscaling
    - networkpolicies.networking.k8s.io
    - poddisruptionbudgets.policy
    watched:
    - pods
    - deployments.apps
    - statefulsets.apps
    - daemonsets.apps
    - replicasets.apps
    - jobs.batch
    - cronjobs.batch
    - replicationcontrollers
    - controllerrevisions.apps
    - serviceaccounts
    - rolebindings.rbac.authorization.k8s.io
    - clusterrolebindings.rbac.authorization.k8s.io
  services:
    everywhere:
    - mutatingwebhookconfigurations.admissionregistration.k8s.io
    - validatingwebhookconfigurations.admissionregistration.k8s.io
    - apiservices.apiregistration.k8s.io
    nearby:
    - pods
    - deployments.apps
    - statefulsets.apps
    - daemonsets.apps
    - replicasets.apps
    - jobs.batch
    - cronjobs.batch
    - replicationcontrollers
    - controllerrevisions.apps
    - services
    - ingresses.networking.k8s.io
    - persistentvolumeclaims
    - configmaps
    - serviceaccounts
    - rolebindings.rbac.authorization.k8s.io
    - limitranges
    - resourcequotas
    - horizontalpodautoscalers.autoscaling
    - networkpolicies.networking.k8s.io
    - poddisruptionbudgets.policy
    watched:
    - pods
    - deployments.apps
    - statefulsets.apps
    - daemonsets.apps
    - replicasets.apps
    - jobs.batch
    - cronjobs.batch
    - replicationcontrollers
    - controllerrevisions.apps
    - services
    - ingresses.networking.k8s.io
workloads:
- deployments.apps
- statefulsets.apps
- daemonsets.apps
- replicasets.apps
- cronjobs.batch
- rollouts.argoproj.io
