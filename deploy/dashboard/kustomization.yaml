# Puts dashboard.json where OpenShift's web console looks for dashboards. Grafana imports the file as it is.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: openshift-config-managed
configMapGenerator:
  - name: dashboard-ibmcloud-machines
    files: [dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        console.openshift.io/dashboard: "true"
