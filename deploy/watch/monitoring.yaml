# For user-workload monitoring, which must be enabled.
apiVersion: v1
kind: Service
metadata:
  name: vsictl-watch
  namespace: vsictl-watch
  labels:
    app.kubernetes.io/name: vsictl-watch
spec:
  selector:
    app.kubernetes.io/name: vsictl-watch
  # The metrics of a pod that is not ready say so.
  publishNotReadyAddresses: true
  ports:
    - { name: metrics, port: 8081, targetPort: metrics }
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: vsictl-watch
  namespace: vsictl-watch
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: vsictl-watch
  endpoints:
    - { port: metrics, interval: 30s }
---
# A watcher that is down or blind fires none of the other alerts.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: vsictl-watch
  namespace: vsictl-watch
spec:
  groups:
    - name: vsictl-watch
      rules:
        - alert: IBMCloudWatcherNotReady
          expr: absent(ibmcloud_provider_watch_ready == 1)
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The watcher is not running, or cannot read the cluster or IBM Cloud, so no Machine is watched.
            description: >-
              For the cause, run `oc -n vsictl-watch logs deployment/vsictl-watch`.
              If the pod has not started, run `oc -n vsictl-watch describe pods`.
        - alert: IBMCloudWatcherCannotReadInstances
          expr: max(ibmcloud_provider_watch_unread_vsis and ibmcloud_provider_watch_ready == 1) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The watcher cannot read the VSIs of some Machines, so those are not watched.
            description: For their names and the cause, run `oc -n vsictl-watch logs deployment/vsictl-watch`.
