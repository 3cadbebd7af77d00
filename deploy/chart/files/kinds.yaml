# `make generate` writes this file from the tables of jobs and of workload kinds.
rollable:
- deployments.apps
- statefulsets.apps
- daemonsets.apps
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
workloads:
- deployments.apps
- statefulsets.apps
- daemonsets.apps
- replicasets.apps
