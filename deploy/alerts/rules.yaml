# What follows `spec:` is also a plain Prometheus rule file: sed '1,/^spec:/d' rules.yaml
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ibmcloud-provider
  namespace: openshift-machine-api
spec:
  groups:
    # Each rule keeps the labels that its command needs. In a cluster, `namespace` is the scraped pod's, and the Machine's
    # is `exported_namespace`. Only a standalone loop's series have `state_dir`.
    - name: ibmcloud-provider
      rules:
        # A replacement that goes well has a new deadline within five minutes, and pages nobody. Most of that grace is
        # in the expression, because `for` starts again whenever the reason changes.
        - alert: IBMCloudMachineNotJoined
          expr: >-
            time() - max by (namespace, exported_namespace, state_dir, name, reason)
            (ibmcloud_provider_boot_deadline_timestamp_seconds) >= 240
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: Machine {{ $labels.name }} has not joined by its boot deadline ({{ $labels.reason }}).
            description: &explain >-
              {{ $namespace := or $labels.exported_namespace $labels.namespace -}}
              For the cause and the next step, run
              {{ with $labels.state_dir -}}
              `vsictl explain {{ $labels.name }} -n {{ $namespace }} --state '{{ reReplaceAll "'" "'\\''" . }}'`
              on the loop's host, as its user.
              {{- else -}}
              `oc vsi explain {{ $labels.name }} -n {{ $namespace }}`. Without that plugin, run
              `oc -n {{ $namespace }} describe machines.machine.openshift.io {{ $labels.name }}`.
              {{- end }}
        - alert: IBMCloudInstanceDeletionOverdue
          expr: max by (namespace, exported_namespace, state_dir, name) (ibmcloud_provider_deletion_overdue) == 1
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: >-
              The VSI of Machine {{ $labels.name }} is still there 10 minutes after its deletion began.
              Removing the finalizer would leave it behind.
            description: *explain
        # The cause is no label, because it changes with each restart, and `for` would start again.
        - alert: IBMCloudMachineUnhealthy
          expr: >-
            max by (namespace, exported_namespace, state_dir, name) (ibmcloud_provider_unhealthy) == 1
            unless on (namespace, exported_namespace, state_dir, name) ibmcloud_provider_waiting_for_capacity
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: The VSI of Machine {{ $labels.name }} does not run, or its Node has gone.
            description: *explain
        - alert: IBMCloudMachineWaitingForCapacity
          expr: max by (namespace, exported_namespace, state_dir, name) (ibmcloud_provider_waiting_for_capacity) == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: >-
              IBM Cloud has had no room for the VSI of Machine {{ $labels.name }} for 15 minutes.
              Another profile or zone may have room.
            description: *explain
        - alert: IBMCloudPoolMembersFailing
          expr: max by (namespace, exported_namespace, state_dir, name) (ibmcloud_provider_pool_members_failing) == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: The load balancer pool members of Machine {{ $labels.name }} cannot be changed or read.
            description: *explain
