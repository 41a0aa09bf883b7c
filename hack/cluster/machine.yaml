# A Machine to apply to hack/dev-cluster, which stocks the mock with what it names and creates both Secrets.
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata:
  name: demo-worker-a
  namespace: openshift-machine-api
  labels:
    machine.openshift.io/cluster-api-cluster: demo
    machine.openshift.io/cluster-api-machine-role: worker
spec:
  providerSpec:
    value:
      apiVersion: ibmcloudproviderconfig.openshift.io/v1beta1
      kind: IBMCloudMachineProviderSpec
      region: us-south
      zone: us-south-1
      resourceGroup: demo
      vpc: demo-vpc
      image: demo-rhcos
      profile: bx2-4x16
      primaryNetworkInterface: {subnet: demo-workers-1, securityGroups: [demo-nodes]}
      credentialsSecret: {name: ibmcloud-credentials}
      userDataSecret: {name: worker-user-data}
