# `vsictl watch --events` in a pod, beside the Go provider. See docs/watcher.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Each object names its namespace: a `namespace:` here would move the Role out of the Machines'.
resources:
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
  - monitoring.yaml
  - ../alerts
patches:
  - target: { kind: PrometheusRule, name: ibmcloud-provider }
    patch: '[{"op": "replace", "path": "/metadata/namespace", "value": "vsictl-watch"}]'
images:
  # Set newName and newTag to the image that you built.
  - name: machine-api-provider-ibmcloud
    newName: localhost/machine-api-provider-ibmcloud
    newTag: latest
