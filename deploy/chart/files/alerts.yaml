# Prometheus alerting rules. Each has an entry in docs/runbook.md.
groups:
  - name: sexton
    rules:
      - alert: SextonNoPlanner
        expr: absent(sexton_planner_active == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No planner is active, so nothing is decided."
          runbook: docs/runbook.md#sextonnoplanner
      - alert: SextonNoGateway
        expr: absent(sexton_service_ready{component="gateway"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No gateway is ready, so pushes get no answer."
          runbook: docs/runbook.md#sextonnogateway
      - alert: SextonServiceNotReady
        expr: |
          # A service that has no process left has no series either.
          max by (component, cluster) (max_over_time(sexton_service_ready[6h]))
          unless max by (component, cluster) (sexton_service_ready) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.component }} is ready {{ with $labels.cluster }}for cluster {{ . }}{{ end }}"
          runbook: docs/runbook.md#sextonservicenotready
      - alert: SextonBusDegraded
        expr: sexton_service_ready{component="nats"} == 0 or count(sexton_service_ready{component="nats"}) == 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A NATS server is down, or has not caught up with its peers."
          runbook: docs/runbook.md#sextonbusdegraded
      - alert: SextonBusFilling
        expr: max(sexton_bus_storage_ratio) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The bus uses {{ $value | humanizePercentage }} of its space."
          runbook: docs/runbook.md#sextonbusfilling
      - alert: SextonBusNotWritable
        expr: min(sexton_bus_writable) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A NATS server cannot write to its disk, which may be full."
          runbook: docs/runbook.md#sextonbusnotwritable
      - alert: SextonBudgetUsedUp
        expr: max by (stream) (sexton_bus_stream_ratio) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has used up its part of the budget for the disk."
          runbook: docs/runbook.md#sextonbudgetusedup
      - alert: SextonStoreHeld
        expr: max by (reason) (sexton_store_held) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Every write is held for {{ $labels.reason }}, until an operator resumes."
          runbook: docs/runbook.md#sextonstoreheld
      - alert: SextonSecondInstance
        expr: max by (cluster) (sexton_other_stores) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Another Sexton, with a store of its own, acts on cluster {{ $labels.cluster }}."
          runbook: docs/runbook.md#sextonsecondinstance
      - alert: SextonPushesNotStored
        expr: sum(increase(sexton_pushes_total{result="unstored"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The gateway cannot store pushes."
          runbook: docs/runbook.md#sextonpushesnotstored
      - alert: SextonPushesRefused
        expr: sum(increase(sexton_pushes_total{result="refused"}[15m])) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The gateway keeps refusing pushes."
          runbook: docs/runbook.md#sextonpushesrefused
      - alert: SextonClusterNotWatched
        expr: max by (cluster) (sexton_cluster_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.cluster }} is not being watched."
          runbook: docs/runbook.md#sextonclusternotwatched
      - alert: SextonListSlow
        expr: max by (cluster, kind) (sexton_watch_listing_seconds) > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "The watcher of cluster {{ $labels.cluster }} has been listing {{ $labels.kind }} for minutes, and what needs that kind waits."
          runbook: docs/runbook.md#sextonlistslow
      - alert: SextonQueueLagging
        expr: max by (cluster, worker) (sexton_queue_lag_seconds) > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No {{ $labels.worker }} takes the commands of cluster {{ $labels.cluster }} in time."
          runbook: docs/runbook.md#sextonqueuelagging
      - alert: SextonCommandStuck
        expr: max by (cluster) (sexton_oldest_command_age_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A command in cluster {{ $labels.cluster }} has waited for over an hour."
          runbook: docs/runbook.md#sextoncommandstuck
      - alert: SextonDeadLetters
        expr: max by (cluster) (sexton_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.cluster }} has {{ $value }} dead letters."
          runbook: docs/runbook.md#sextondeadletters
      - alert: SextonRefreshFailed
        expr: |
          # A series starts at 1, which is no increase.
          sum by (cluster, reason) (
            (sexton_results_total{action="refresh", result="failed"} unless sexton_results_total offset 15m)
            or increase(sexton_results_total{action="refresh", result="failed"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "A refresh in cluster {{ $labels.cluster }} ended as {{ $labels.reason }}."
          runbook: docs/runbook.md#sextonrefreshfailed
      - alert: SextonLookUpFailing
        expr: max by (cluster, purpose) (sexton_lookups_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A registry look-up for a {{ $labels.purpose }} keeps failing in cluster {{ $labels.cluster }}."
          runbook: docs/runbook.md#sextonlookupfailing
      - alert: SextonReloadFlapping
        expr: |
          sum by (cluster) (
            (sexton_results_total{reason="Flapping"} unless sexton_results_total offset 1h)
            or increase(sexton_results_total{reason="Flapping"}[1h])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "A ConfigMap or a Secret in cluster {{ $labels.cluster }} keeps changing, and restarts a workload each time."
          runbook: docs/runbook.md#sextonreloadflapping
      - alert: SextonChannelFailing
        expr: max by (channel) (sexton_channel_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The channel {{ $labels.channel }} does not take its notifications."
          runbook: docs/runbook.md#sextonchannelfailing
      - alert: SextonChannelsFileBroken
        expr: max(sexton_channels_file_broken) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The channels file cannot be used, and a notifier that restarts will not start."
          runbook: docs/runbook.md#sextonchannelsfilebroken
      - alert: SextonRuleHeld
        expr: max by (cluster, rule) (sexton_rule_held) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }} in cluster {{ $labels.cluster }} is held."
          runbook: docs/runbook.md#sextonruleheld
      - alert: SextonRuleNotReady
        expr: max by (cluster, rule) (sexton_rule_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }} in cluster {{ $labels.cluster }} is not ready, and does nothing."
          runbook: docs/runbook.md#sextonrulenotready
