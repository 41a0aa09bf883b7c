# From OpenShift 4.20 the namespace denies all traffic that no policy allows.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: machine-api-provider-ibmcloud
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: machine-api-provider-ibmcloud
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: openshift-monitoring
      ports:
        - port: metrics
  egress:
    - {}
