# For `promtool test rules`: a sound server raises no alert, and a troubled one raises each.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="maybeset", instance="sound"}', values: 1x30}
      - {series: 'maybeset_requests_total{instance="sound", status="200"}', values: 0+1000x30}
      - {series: 'maybeset_requests_total{instance="sound", status="500"}', values: 0+1x30}
      - {series: 'maybeset_filter_up{instance="sound", filter="f"}', values: 1x30}
      - {series: 'maybeset_filter_fill_ratio{instance="sound", kind="scalable"}', values: 5x30}
      - {series: 'maybeset_filter_promised_rate{instance="sound"}', values: 0.000001x30}
      - {series: 'maybeset_filter_estimated_rate{instance="sound"}', values: 0.000001x30}
      - {series: 'maybeset_filter_sampled_rate{instance="sound"}', values: 0.00003x30}
      - {series: 'maybeset_filter_sampled_keys{instance="sound"}', values: 65536x30}
      - {series: 'maybeset_filter_age_seconds{instance="sound", filter="f"}', values: 10x30}
      - {series: 'maybeset_max_age_seconds{instance="sound"}', values: 300x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - interval: 1m
    input_series:
      - {series: 'up{job="maybeset", instance="gone"}', values: 0x30}
      - {series: 'maybeset_requests_total{instance="bad", status="503"}', values: 0+100x30}
      - {series: 'maybeset_request_duration_seconds_bucket{route="check", le="1"}', values: 0+9x30}
      - {series: 'maybeset_request_duration_seconds_bucket{route="check", le="+Inf"}', values: 0+9x30}
      - {series: 'maybeset_filter_up{instance="bad", filter="f"}', values: 0x30}
      - {series: 'maybeset_filter_degraded{instance="bad"}', values: 1x30}
      - {series: 'maybeset_filter_may_have_lost_writes{instance="bad"}', values: 1x30}
      - {series: 'maybeset_filter_fill_ratio{instance="bad", kind="bloom"}', values: 2x30}
      - {series: 'maybeset_filter_promised_rate{instance="bad"}', values: 0.01x30}
      - {series: 'maybeset_filter_estimated_rate{instance="bad"}', values: 0.15x30}
      - {series: 'maybeset_filter_sampled_rate{instance="bad"}', values: 0.15x30}
      - {series: 'maybeset_filter_sampled_keys{instance="bad"}', values: 65536x30}
      - {series: 'maybeset_filter_bytes{instance="bad", filter="f", kind="bloom"}', values: 90x30}
      - {series: 'maybeset_memory_limit_bytes{instance="bad"}', values: 100x30}
      - {series: 'maybeset_filter_age_seconds{instance="bad", filter="f"}', values: 200x30}
      - {series: 'maybeset_max_age_seconds{instance="bad"}', values: 300x30}
      - {series: 'maybeset_filter_missing_at_origin{instance="bad", filter="f"}', values: 1x30}
      - {series: 'maybeset_kept_copies{instance="bad"}', values: 1x30}
      - {series: 'maybeset_tokens_reload_failed{instance="bad"}', values: 1x30}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 20m
        exp_samples: [{labels: "{}", value: 14}]
