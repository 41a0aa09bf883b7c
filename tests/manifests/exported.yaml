apiVersion: v1
items:
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations:
      contact: Ops <ops@example.com>
      machine.openshift.io/instance-state: running
    creationTimestamp: "2026-03-01T09:00:00Z"
    finalizers:
    - machine.machine.openshift.io
    generateName: shop-web-
    generation: 2
    labels:
      machine.openshift.io/cluster-api-cluster: shop
    managedFields:
    - fieldsV1:
        f:metadata:
          f:ownerReferences:
            k:{"uid":"7d1f"}: {}
      manager: machineset-controller
    name: shop-web-k4x9z
    namespace: openshift-machine-api
    ownerReferences:
    - apiVersion: machine.openshift.io/v1beta1
      blockOwnerDeletion: true
      controller: true
      kind: MachineSet
      name: shop-web
      uid: 7d1f
    resourceVersion: "90210"
    uid: 3c2e
  spec:
    lifecycleHooks: {}
    metadata: {}
    providerID: ibm://acct///shop/0787_1
    providerSpec:
      value:
        bootVolume:
          encryptionKey: ""
        image: shop-rhcos
        kind: IBMCloudMachineProviderSpec
        metadata:
          creationTimestamp: null
        primaryNetworkInterface:
          securityGroups: null
          subnet: shop-front
        profile: bx2-4x16
        region: eu-gb
        resourceGroup: shop
        userDataSecret:
          name: web-boot
        vpc: shop-vpc
        zone: eu-gb-2
  status:
    nodeRef:
      kind: Node
      name: shop-web-k4x9z
    phase: Running
kind: List
metadata:
  resourceVersion: ""
