# Example Prometheus alert rules. docs/runbook.md says what to do about each.
groups:
  - name: bondgate
    rules:
      - alert: BondgateWorkerDown
        expr: up{job="bondgate"} == 0
        for: 1m
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      - alert: BondgateWorkerNotReady
        expr: bondgate_ready == 0
        for: 1m
        annotations: {summary: "{{ $labels.worker }} waits for something; run bondgate health"}
      - alert: BondgateNoLeader
        expr: max by (worker) (bondgate_leading) == 0
        for: 15s
        annotations: {summary: "Every copy of {{ $labels.worker }} stands by; run bondgate health"}
      - alert: BondgateRevocationStale
        expr: bondgate_revocation_age_seconds > 5
        for: 15s
        annotations: {summary: "{{ $labels.worker }} stops serving when this reaches revocation_max_age"}
      - alert: BondgateBacklog
        expr: bondgate_backlog > 200 or bondgate_outbox > 200
        for: 5m
        annotations: {summary: "Work is piling up at {{ $labels.worker }}"}
      - alert: BondgateForgery
        expr: >-
          bondgate_decisions_total{code=~"bad_signature|bad_evidence|state_mismatch"}
          unless bondgate_decisions_total == bondgate_decisions_total offset 10m
        annotations: {summary: "{{ $labels.worker }} refused a {{ $labels.kind }} as {{ $labels.code }}"}
      - alert: BondgateSlow
        expr: >-
          histogram_quantile(0.99, sum by (worker, le)
          (rate(bondgate_decision_seconds_bucket{kind=~"candidate|reviewed|clearance|delivery|Read"}[5m]))) > 1
        for: 10m
        annotations: {summary: "{{ $labels.worker }} takes over a second to decide"}
      - alert: BondgateDiskLow
        expr: bondgate_disk_free_bytes < bondgate_disk_warning_bytes
        for: 5m
        annotations: {summary: "The disk of {{ $labels.worker }} is nearly full"}
      - alert: BondgateDiskFilling
        expr: predict_linear(bondgate_disk_free_bytes[6h], 3 * 86400) < 0
        for: 1h
        annotations: {summary: "At this rate, the disk of {{ $labels.worker }} is full within three days"}
      - alert: BondgateStreamFilling
        expr: bondgate_stream_fill_ratio >= 0.8
        for: 1m
        annotations: {summary: "The stream {{ $labels.stream }} is nearly full"}
