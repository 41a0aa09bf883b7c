# Lets the controller see that a kubelet has asked for a certificate, so that it keeps that kubelet's VSI.
# It cannot approve one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ibmcloud-provider-csr-reader
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ibmcloud-provider-csr-reader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ibmcloud-provider-csr-reader
subjects:
  - kind: ServiceAccount
    name: machine-api-controllers
    namespace: openshift-machine-api
