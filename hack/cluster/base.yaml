# What every local API server gets, whichever CRDs it has.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: openshift-machine-api}}
  # OpenShift's own rbac.yaml has roles in these two.
  - {apiVersion: v1, kind: Namespace, metadata: {name: openshift-config}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: openshift-config-managed}}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: local-reader}
    rules:
      - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: local-reader}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: local-reader}
    subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: readers}]
