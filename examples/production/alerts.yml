# Prometheus rules, for a scrape job named oncommit. Fit the limits to your own traffic.
groups:
  - name: oncommit
    rules:
      - alert: OncommitDown
        expr: up{job="oncommit"} == 0
        for: 2m
        annotations:
          summary: "oncommit on {{ $labels.instance }} does not answer, and changes are piling up in its sources"
      - alert: OncommitStuck
        expr: oncommit_state{state="stuck"} == 1
        for: 5m
        annotations:
          summary: "{{ $labels.name }} is stuck. `oncommit status` says why"
      - alert: OncommitBehind
        expr: oncommit_lag_seconds > 900 unless ignoring (state) oncommit_state{state=~"paused|idle"} == 1
        for: 10m
        annotations:
          summary: "{{ $labels.name }} is {{ $value | humanizeDuration }} behind"
      - alert: OncommitFillsItsSource
        expr: oncommit_held_bytes > 5e9
        for: 10m
        annotations:
          summary: "{{ $labels.name }} holds {{ $value | humanize1024 }}B on {{ $labels.database }}"
      - alert: OncommitNeedsAPerson
        expr: max by (name, kind) (oncommit_unsettled) > 0
        for: 1h
        annotations:
          summary: "{{ $labels.name }} has {{ $value }} dead deliveries or open conflicts"
