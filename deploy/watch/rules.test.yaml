# For `promtool test rules`, beside the plain form of the rules in monitoring.yaml. Time starts at 0.
rule_files: [plain-rules.yaml]
evaluation_interval: 1m
tests:
  - name: a watcher that is blind and then gone pages as one outage, and a restart pages nobody
    interval: 1m
    input_series:
      - series: ibmcloud_provider_watch_ready{pod="a"}
        values: 1 stale _ 0 1x5 0x19 stale
      - series: ibmcloud_provider_watch_unread_vsis{pod="a"}
        values: 0 stale _ 3 0x5 3x19 stale
    promql_expr_test:
      - { eval_time: 19m, expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', exp_samples: [] }
      - eval_time: 40m
        expr: sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[1h]))
        exp_samples: [{ labels: '{alertname="IBMCloudWatcherNotReady"}', value: 21 }]

  - name: a watcher that reads only some VSIs pages after 15 minutes
    interval: 1m
    input_series:
      - series: ibmcloud_provider_watch_ready{pod="a"}
        values: 1x20
      - series: ibmcloud_provider_watch_unread_vsis{pod="a"}
        values: 2x20
    promql_expr_test:
      - { eval_time: 14m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 15m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="IBMCloudWatcherCannotReadInstances"}', value: 1 }]
