# Example alerts for Prometheus. docs/reference/monitoring.md describes each metric.
groups:
  - name: nitro
    rules:
      - alert: NitroDown
        expr: up{job="nitro"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so it may miss a challenge."

      - alert: NitroNotReady
        expr: nitro_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not caught up with the chain."

      - alert: NitroChainLag
        expr: nitro_chain_lag_seconds > 120 or nitro_chain_lag_blocks > 50
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is behind the chain. Check its provider."

      - alert: NitroProviderRationed
        expr: nitro_provider_rationed == 1
        labels: {severity: warning}
        annotations:
          summary: "A provider keeps limiting {{ $labels.instance }}. Raise its plan, or add another."

      - alert: NitroShortOfGas
        expr: nitro_short_of_gas == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could not pay for a dispute. Fund its account."

      - alert: NitroGasRunningOut
        expr: predict_linear(nitro_gas_balance_wei[1d], 3 * 86400) < 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "At this rate, {{ $labels.instance }} has no gas in three days."

      - alert: NitroDispute
        expr: nitro_funds_at_risk{reason="disputed"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has funds in a dispute. Keep it running until that ends."

      - alert: NitroDisputeOverdue
        expr: time() - (nitro_dispute_deadline_timestamp_seconds > 0) > 1800
        labels: {severity: critical}
        annotations:
          summary: "A dispute at {{ $labels.instance }} is unsettled 30 minutes after its deadline."

      - alert: NitroObjectivesFailing
        expr: sum by (instance) (increase(nitro_objectives_total{status="Failed"}[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "Channels keep failing to open at {{ $labels.instance }}."

      - alert: NitroSlowCommits
        expr: histogram_quantile(0.99, rate(nitro_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits at {{ $labels.instance }} are slow. Check its disk or database."

      - alert: NitroOverloaded
        expr: nitro_queue_depth{queue="calls"} > 4096
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Calls reach {{ $labels.instance }} faster than it can commit them."

      - alert: NitroProblems
        expr: nitro_problems > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} needs attention. `nitro info` says why."

      - alert: NitroGuardianNotReady
        expr: nitro_guardian_connected * nitro_guardian_watching * nitro_guardian_has_gas * nitro_guardian_has_store == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Guardian {{ $labels.guardian }} could not defend or restore {{ $labels.instance }}. `nitro doctor` says why."

      - alert: NitroGuardianLags
        expr: nitro_guardian_lag_seconds > 60 or nitro_guardian_store_lag_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Guardian {{ $labels.guardian }} lacks recent states of {{ $labels.instance }}."

      - alert: NitroCapacityLow
        expr: nitro_low_on_capacity == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can receive little more. Use `nitro ledger buy`."

      - alert: NitroRefusingChannels
        expr: increase(nitro_refused_channels_total{cause="capacity"}[15m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses channels for lack of capacity. Its log names the peer."
