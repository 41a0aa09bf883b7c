# Three workers. Put in the names of your own VPC, subnet, security group and image, and your cluster's user data.
# The Secret ibmcloud-credentials is left out on purpose: IBMCLOUD_API_KEY serves in its place.
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: demo-worker
  namespace: openshift-machine-api
spec:
  replicas: 3
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-cluster: demo
      machine.openshift.io/cluster-api-machineset: demo-worker
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: demo
        machine.openshift.io/cluster-api-machine-role: worker
        machine.openshift.io/cluster-api-machine-type: worker
        machine.openshift.io/cluster-api-machineset: demo-worker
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
          primaryNetworkInterface:
            subnet: demo-workers-1
            securityGroups:
              - demo-nodes
          credentialsSecret:
            name: ibmcloud-credentials
          userDataSecret:
            name: worker-user-data
---
apiVersion: v1
kind: Secret
metadata:
  name: worker-user-data
  namespace: openshift-machine-api
stringData:
  userData: |
    {
      "ignition": {
        "version": "3.2.0",
        "config": {"merge": [{"source": "https://api-int.demo.example.com:22623/config/worker"}]}
      }
    }
