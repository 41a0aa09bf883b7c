apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: shop-web
spec:
  replicas: 2
  selector:
    matchLabels: {tier: web}
  template:
    metadata:
      labels: {tier: web, machine.openshift.io/cluster-api-cluster: shop}
    spec:
      providerSpec:
        value:
          region: eu-gb
          zone: eu-gb-2
          resourceGroup: shop
          vpc: shop-vpc
          image: shop-rhcos
          profile: bx2-4x16
          primaryNetworkInterface:
            subnet: shop-front
            securityGroups: [shop-nodes, shop-https]
          credentialsSecret: {name: cloud-key}
          userDataSecret: {name: web-boot}
