# Lets the watcher of deploy/watch read the workers' user data: to tell whether a stuck VSI would be replaced, and to
# hide it in a console's lines. Add any other Secret that a providerSpec names as its userDataSecret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vsictl-watch-user-data
  namespace: openshift-machine-api
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [worker-user-data]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vsictl-watch-user-data
  namespace: openshift-machine-api
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: vsictl-watch-user-data
subjects:
  - kind: ServiceAccount
    name: vsictl-watch
    namespace: vsictl-watch
