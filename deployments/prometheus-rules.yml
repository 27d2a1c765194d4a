# Alert rules for `evenhand serve --metrics-port 9464`. In prometheus.yml:
#
#   rule_files: [prometheus-rules.yml]
#   scrape_configs:
#     - job_name: evenhand
#       scrape_interval: 1m
#       static_configs: [{targets: ["127.0.0.1:9464"]}]
groups:
  - name: evenhand
    rules:
      # A store that cannot be read fails the scrape too.
      - alert: EvenhandDown
        expr: up{job="evenhand"} == 0 or absent(up{job="evenhand"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: evenhand serve is down, or cannot read its runs. Nothing is being audited.

      - alert: EvenhandAuditFails
        expr: evenhand_open_problems{kind="failure"} > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.audit }} fails. Tests that have not passed since: {{ $value }}."

      - alert: EvenhandAuditIsNotRunning
        expr: evenhand_open_problems{kind=~"refusal|crash|overdue|damaged"} > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.audit }} has no current verdict: {{ $labels.kind }}."

      - alert: EvenhandAuditHasShifted
        expr: evenhand_open_problems{kind=~"drift|data_change"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.audit }} has an open {{ $labels.kind }}."

      - alert: EvenhandAlertsAreStuck
        expr: evenhand_unsent_alerts > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A `notify` destination of {{ $labels.audit }} is not taking its alerts."
