# The operator's own ServiceMonitor finds only the pod that the operator starts.
apiVersion: v1
kind: Service
metadata:
  name: machine-api-provider-ibmcloud
  labels:
    app.kubernetes.io/name: machine-api-provider-ibmcloud
spec:
  selector:
    app.kubernetes.io/name: machine-api-provider-ibmcloud
  ports:
    - { name: metrics, port: 8081, targetPort: metrics }
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: machine-api-provider-ibmcloud
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: machine-api-provider-ibmcloud
  endpoints:
    - { port: metrics, interval: 30s }
