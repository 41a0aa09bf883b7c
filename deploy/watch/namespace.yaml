# OpenShift does not support workloads or rules of one's own in openshift-*.
apiVersion: v1
kind: Namespace
metadata:
  name: vsictl-watch
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
