# The one write is the creation of events. deploy/user-data-reader adds the workers' user data.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: vsictl-watch
  namespace: vsictl-watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vsictl-watch
  namespace: openshift-machine-api
rules:
  - apiGroups: [machine.openshift.io]
    resources: [machines, machinesets]
    verbs: [list, watch]
  # The API key.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [ibmcloud-credentials]
    verbs: [get]
  # It tells which provider is in charge.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [machine-api-provider-ibmcloud-leader]
    verbs: [get]
  # A new pod resumes from the events of the last.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vsictl-watch
  namespace: openshift-machine-api
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: vsictl-watch
subjects:
  - kind: ServiceAccount
    name: vsictl-watch
    namespace: vsictl-watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vsictl-watch
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list, watch]
  # It names IBM Cloud's endpoints.
  - apiGroups: [config.openshift.io]
    resources: [infrastructures]
    resourceNames: [cluster]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vsictl-watch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vsictl-watch
subjects:
  - kind: ServiceAccount
    name: vsictl-watch
    namespace: vsictl-watch
