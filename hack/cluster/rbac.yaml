# The least that the controller needs. OpenShift grants its service account all of this, and no access to CSRs.
apiVersion: v1
kind: List
items:
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: {name: local-controller, namespace: openshift-machine-api}
    rules:
      - {apiGroups: [machine.openshift.io], resources: [machines, machinesets, machinehealthchecks], verbs: [get, list, watch]}
      - {apiGroups: [machine.openshift.io], resources: [machines, machines/status, machinesets], verbs: [patch]}
      - {apiGroups: [""], resources: [secrets], verbs: [get, list, create, patch, delete]}
      - {apiGroups: [""], resources: [events], verbs: [create]}
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: local-controller}
    rules:
      - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
      - {apiGroups: [""], resources: [pods], verbs: [list]}
      - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
      - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
      - {apiGroups: [config.openshift.io], resources: [infrastructures], verbs: [get]}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: local-controller, namespace: openshift-machine-api}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: local-controller}
    subjects: [{kind: ServiceAccount, name: machine-api-controllers, namespace: openshift-machine-api}]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: local-controller}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: local-controller}
    subjects: [{kind: ServiceAccount, name: machine-api-controllers, namespace: openshift-machine-api}]
