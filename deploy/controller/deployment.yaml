# The controller in a pod of its own, for a cluster whose Machine API operator does not start it.
# It takes the Go provider's lease, so the two never work at once.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: machine-api-provider-ibmcloud
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: machine-api-provider-ibmcloud
  template:
    metadata:
      labels:
        app.kubernetes.io/name: machine-api-provider-ibmcloud
    spec:
      serviceAccountName: machine-api-controllers
      priorityClassName: system-cluster-critical
      # On a worker it could evict itself in the middle of that worker's deletion.
      nodeSelector:
        node-role.kubernetes.io/control-plane: ""
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
          effect: NoSchedule
        - key: node-role.kubernetes.io/master
          operator: Exists
          effect: NoSchedule
      containers:
        - name: machine-controller
          image: machine-api-provider-ibmcloud
          command: [/machine-controller-manager]
          args:
            - --leader-elect=true
            - --namespace=openshift-machine-api
          ports:
            - { name: metrics, containerPort: 8081 }
            - { name: probes, containerPort: 9440 }
          readinessProbe:
            httpGet: { path: /readyz, port: probes }
          livenessProbe:
            httpGet: { path: /healthz, port: probes }
          resources:
            requests: { cpu: 10m, memory: 20Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: trusted-ca
              mountPath: /etc/pki/ca-trust/extracted/pem
              readOnly: true
      volumes:
        - name: trusted-ca
          configMap:
            name: mao-trusted-ca
            optional: true
            items:
              - { key: ca-bundle.crt, path: tls-ca-bundle.pem }
