# Alert rules for `evenhand serve --metrics-port 9464`. In prometheus.yml:
#
#   rule_files: [prometheus-rules.yml]
#   scrape_configs:
#     - job_name: evenhand
#       scrape_interval: 1m
#       static_configs: [{targets: ["127.0.0.1:9464"]}]
#
# A failed scrape ends every series, which would resolve whatever is firing. So each rule reads its
# series' last value, and a retired audit's alerts need a silence.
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

      - alert: EvenhandAuditIsGone
        expr: >-
          (last_over_time(evenhand_unsent_alerts[1d]) unless evenhand_unsent_alerts)
          and on () up{job="evenhand"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.audit }} is no longer in the store."

      - alert: EvenhandAuditFails
        expr: last_over_time(evenhand_open_problems{kind="failure"}[7d]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.audit }} fails. Tests that have not passed since: {{ $value }}."

      - alert: EvenhandAuditIsNotRunning
        expr: last_over_time(evenhand_open_problems{kind=~"refusal|crash|overdue|damaged"}[7d]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.audit }} has no current verdict: {{ $labels.kind }}."

      - alert: EvenhandAuditHasShifted
        expr: last_over_time(evenhand_open_problems{kind=~"drift|data_change|unaudited"}[7d]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.audit }} has an open {{ $labels.kind }}."

      - alert: EvenhandAlertsAreStuck
        expr: last_over_time(evenhand_unsent_alerts[7d]) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A `notify` destination of {{ $labels.audit }} is not taking its alerts."
