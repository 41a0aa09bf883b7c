# What follows `spec:` is also a plain Prometheus rule file: sed '1,/^spec:/d' rules.yaml
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ibmcloud-provider
  namespace: openshift-machine-api
spec:
  groups:
    - name: ibmcloud-provider
      rules:
        # A replacement that goes well has a new deadline within five minutes, and pages nobody. Most of that grace is
        # in the expression, because `for` starts again whenever the reason changes.
        - alert: IBMCloudMachineNotJoined
          expr: time() - max by (namespace, name, reason) (ibmcloud_provider_boot_deadline_timestamp_seconds) >= 240
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: Machine {{ $labels.name }} has not joined by its boot deadline ({{ $labels.reason }}).
            description: >-
              The condition NodeJoined says what it waits for and what you can do. Read it with
              `oc -n {{ $labels.namespace }} describe machines.machine.openshift.io {{ $labels.name }}`
              or `vsictl explain {{ $labels.name }}`.
        - alert: IBMCloudInstanceDeletionOverdue
          expr: max by (namespace, name) (ibmcloud_provider_deletion_overdue) == 1
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: The VSI of Machine {{ $labels.name }} is still there 10 minutes after its deletion began.
            description: >-
              The condition InstanceDeleted has IBM Cloud's answer. Read it with
              `oc -n {{ $labels.namespace }} describe machines.machine.openshift.io {{ $labels.name }}`
              or `vsictl explain {{ $labels.name }}`. Removing the finalizer would leave the VSI behind.
