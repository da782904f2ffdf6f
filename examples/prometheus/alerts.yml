# Alerts for `maybeset serve`. Add this file to `rule_files`, and scrape /metrics in a job named maybeset.
groups:
  - name: maybeset
    rules:
      - alert: MaybesetDown
        expr: up{job="maybeset"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: MaybesetErrors
        expr: |
          sum by (instance) (rate(maybeset_requests_total{status=~"5.."}[5m]))
            > 0.01 * sum by (instance) (rate(maybeset_requests_total[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of the requests to {{ $labels.instance }} fail"

      - alert: MaybesetSlowChecks
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (
            rate(maybeset_request_duration_seconds_bucket{route=~"check|check_one"}[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One check in a hundred on {{ $labels.instance }} takes over 100 ms"

      - alert: MaybesetAddsRefused
        expr: |
          sum by (instance) (rate(maybeset_requests_total{route=~"add.*|claim", status="409"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A filter on {{ $labels.instance }} has no room for new keys"

      - alert: MaybesetFilterUnusable
        expr: maybeset_filter_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.filter }} is damaged, or is an edge copy that is too old"

      - alert: MaybesetFilterDegraded
        expr: maybeset_filter_degraded == 1
        labels: {severity: critical}
        annotations:
          summary: "Clients report too many false positives in {{ $labels.filter }}; rebuild it"

      - alert: MaybesetRateAbovePromise
        expr: maybeset_filter_estimated_rate > 1.25 * maybeset_filter_promised_rate
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }} is past its capacity; build a larger one"

      # A few hits in a sample can be chance, so it takes twenty.
      - alert: MaybesetSampledRateAbovePromise
        expr: |
          maybeset_filter_sampled_rate > 2 * maybeset_filter_promised_rate
            and maybeset_filter_sampled_rate * maybeset_filter_sampled_keys >= 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }} reports random keys at over twice its promised rate"

      - alert: MaybesetFilterNearlyFull
        expr: maybeset_filter_fill_ratio{kind!~"scalable|window|static"} > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }} is over 90% full"

      - alert: MaybesetMemoryNearlyFull
        expr: sum without (filter, kind) (maybeset_filter_bytes) > 0.8 * maybeset_memory_limit_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The filters of {{ $labels.instance }} take over 80% of --max-total-size"

      - alert: MaybesetWritesLost
        expr: maybeset_filter_may_have_lost_writes == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.filter }} may lack keys after a power loss; add the recent ones again"

      - alert: MaybesetEdgeFallingBehind
        expr: maybeset_filter_age_seconds > ignoring (filter) group_left () (maybeset_max_age_seconds / 2)
        labels: {severity: warning}
        annotations:
          summary: "The copy of {{ $labels.filter }} is half way to refusing; check its origin"

      - alert: MaybesetOriginLostFilter
        expr: maybeset_filter_missing_at_origin == 1
        labels: {severity: critical}
        annotations:
          summary: "The origin has lost {{ $labels.filter }}; restore it from {{ $labels.instance }}"

      - alert: MaybesetOriginStartedAfresh
        expr: maybeset_kept_copies > 0
        labels: {severity: critical}
        annotations:
          summary: "The origin lost a filter and made it again; {{ $labels.instance }} has the old one in kept/"

      - alert: MaybesetTokensNotReloaded
        expr: maybeset_tokens_reload_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not read its tokens again, and still takes the old ones"
