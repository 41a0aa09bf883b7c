apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - monitoring.yaml
  - network-policy.yaml
namespace: openshift-machine-api
images:
  # Set newName and newTag to the image that you built.
  - name: machine-api-provider-ibmcloud
    newName: localhost/machine-api-provider-ibmcloud
    newTag: latest
