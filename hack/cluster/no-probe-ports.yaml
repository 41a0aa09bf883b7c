# Keeps the probes of hack/dev-cluster to the mock's SSH port. On any other, a mock guest's address is this host itself.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: no-probe-ports
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [machines, machinesets]
  validations:
    - expression: object.metadata.?annotations[?'ibmcloud-provider/probe-ports'].orValue('none') == 'none'
      message: guests here are probed on the mock's SSH port; remove the annotation ibmcloud-provider/probe-ports
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: no-probe-ports
spec:
  policyName: no-probe-ports
  validationActions: [Deny]
