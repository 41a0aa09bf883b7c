# For `promtool test rules`, beside the plain form of rules.yaml. Time starts at 0.
rule_files: [plain-rules.yaml]
evaluation_interval: 1m
tests:
  - name: a certificate that is awaited pages only after the deadline, and once for two pods
    interval: 1m
    input_series:
      - series: ibmcloud_provider_boot_deadline_timestamp_seconds{pod="old",namespace="ns",name="a",reason="AwaitingCertificateApproval"}
        values: 900x30
      - series: ibmcloud_provider_boot_deadline_timestamp_seconds{pod="new",namespace="ns",name="a",reason="AwaitingCertificateApproval"}
        values: 900x30
    alert_rule_test:
      - { eval_time: 4m, alertname: IBMCloudMachineNotJoined, exp_alerts: [] }
      - { eval_time: 19m, alertname: IBMCloudMachineNotJoined, exp_alerts: [] }
      - eval_time: 20m
        alertname: IBMCloudMachineNotJoined
        exp_alerts:
          - exp_labels: { severity: warning, namespace: ns, name: a, reason: AwaitingCertificateApproval }
            exp_annotations:
              summary: Machine a has not joined by its boot deadline (AwaitingCertificateApproval).
              description: &explain-a >-
                For the cause and the next step, run `oc vsi explain a -n ns`. Without that plugin, run
                `oc -n ns describe machines.machine.openshift.io a`.

  - name: a replacement whose successor joins pages nobody
    interval: 1m
    input_series:
      - series: ibmcloud_provider_boot_deadline_timestamp_seconds{namespace="ns",name="a",reason="Booting"}
        values: 900x14 stale _ _ 1980x5 stale
      - series: ibmcloud_provider_boot_deadline_timestamp_seconds{namespace="ns",name="a",reason="Replacing"}
        values: _x15 900x2 stale
    promql_expr_test:
      - { eval_time: 60m, expr: "count_over_time(ALERTS[1h])", exp_samples: [] }

  - name: a guest that has ignited pages only if it has not joined five minutes after its deadline
    interval: 1m
    input_series:
      - series: ibmcloud_provider_boot_deadline_timestamp_seconds{namespace="ns",name="healthy",reason="IgnitedButNotJoined"}
        values: _ 900x12 stale
      - series: ibmcloud_provider_boot_deadline_timestamp_seconds{namespace="ns",name="stuck",reason="IgnitedButNotJoined"}
        values: _ 900x30
    promql_expr_test:
      - { eval_time: 18m, expr: "count_over_time(ALERTS[1h])", exp_samples: [] }
      - eval_time: 20m
        expr: count by (name, alertstate) (ALERTS)
        exp_samples: [{ labels: '{name="stuck",alertstate="firing"}', value: 1 }]

  - name: an overdue deletion pages until the VSI is gone
    interval: 1m
    input_series:
      - series: ibmcloud_provider_deletion_overdue{namespace="ns",name="a"}
        values: _x10 1x5 stale
    alert_rule_test:
      - { eval_time: 9m, alertname: IBMCloudInstanceDeletionOverdue, exp_alerts: [] }
      - eval_time: 11m
        alertname: IBMCloudInstanceDeletionOverdue
        exp_alerts:
          - exp_labels: { severity: warning, namespace: ns, name: a }
            exp_annotations:
              summary: >-
                The VSI of Machine a is still there 10 minutes after its deletion began.
                Removing the finalizer would leave it behind.
              description: *explain-a
      - { eval_time: 17m, alertname: IBMCloudInstanceDeletionOverdue, exp_alerts: [] }

  - name: restarts that do not help page after five minutes, and one that helps pages nobody
    interval: 1m
    input_series:
      - series: ibmcloud_provider_unhealthy{namespace="ns",name="a",cause="InstanceFailed"}
        values: 1 1 stale _ 1 1 stale
      - series: ibmcloud_provider_unhealthy{namespace="ns",name="a",cause="BeingRestarted"}
        values: _ _ 1 1 stale _ 1 1 stale
      - series: ibmcloud_provider_unhealthy{namespace="ns",name="mended",cause="BeingRestarted"}
        values: 1 1 1 stale
    alert_rule_test:
      - { eval_time: 4m, alertname: IBMCloudMachineUnhealthy, exp_alerts: [] }
      - eval_time: 6m
        alertname: IBMCloudMachineUnhealthy
        exp_alerts:
          - exp_labels: { severity: warning, namespace: ns, name: a }
            exp_annotations:
              summary: The VSI of Machine a does not run, or its Node has gone.
              description: *explain-a
      - { eval_time: 8m, alertname: IBMCloudMachineUnhealthy, exp_alerts: [] }

  - name: a shortage pages as that and as nothing else
    interval: 1m
    input_series:
      - series: ibmcloud_provider_waiting_for_capacity{namespace="ns",name="a"}
        values: 1x30
      - series: ibmcloud_provider_unhealthy{namespace="ns",name="a",cause="NoCapacity"}
        values: 1x9 stale _ 1x18
      - series: ibmcloud_provider_unhealthy{namespace="ns",name="a",cause="BeingRestarted"}
        values: _x10 1 1 stale
    promql_expr_test:
      - { eval_time: 14m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 30m
        expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[1h]))
        exp_samples: [{ labels: '{alertname="IBMCloudMachineWaitingForCapacity"}', value: 1 }]

  - name: pool members page only if they go on failing
    interval: 1m
    input_series:
      - series: ibmcloud_provider_pool_members_failing{namespace="ns",name="a"}
        values: 1x10
      - series: ibmcloud_provider_pool_members_failing{namespace="ns",name="mended"}
        values: 1 1 stale
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname, name) (count_over_time(ALERTS{alertstate="firing"}[1h]))
        exp_samples: [{ labels: '{alertname="IBMCloudPoolMembersFailing",name="a"}', value: 1 }]

  - name: every alert keeps the Machine's own namespace and its state, for its command
    interval: 1m
    input_series:
      - series: ibmcloud_provider_boot_deadline_timestamp_seconds{namespace="pods",exported_namespace="ns",name="a"}
        values: 0x15
      - series: ibmcloud_provider_boot_deadline_timestamp_seconds{namespace="ns",state_dir="/state",name="a"}
        values: 0x15
      - series: ibmcloud_provider_deletion_overdue{namespace="pods",exported_namespace="ns",name="a"}
        values: 1x15
      - series: ibmcloud_provider_deletion_overdue{namespace="ns",state_dir="/state",name="a"}
        values: 1x15
      - series: ibmcloud_provider_unhealthy{namespace="pods",exported_namespace="ns",name="a"}
        values: 1x15
      - series: ibmcloud_provider_unhealthy{namespace="ns",state_dir="/state",name="a"}
        values: 1x15
      - series: ibmcloud_provider_waiting_for_capacity{namespace="pods",exported_namespace="ns",name="b"}
        values: 1x15
      - series: ibmcloud_provider_waiting_for_capacity{namespace="ns",state_dir="/state",name="b"}
        values: 1x15
      - series: ibmcloud_provider_pool_members_failing{namespace="pods",exported_namespace="ns",name="a"}
        values: 1x15
      - series: ibmcloud_provider_pool_members_failing{namespace="ns",state_dir="/state",name="a"}
        values: 1x15
    promql_expr_test:
      - eval_time: 15m
        expr: count by (exported_namespace, state_dir) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{exported_namespace="ns"}', value: 5 }
          - { labels: '{state_dir="/state"}', value: 5 }
