apiVersion: apps/v1
kind: Deployment
metadata:
  name: vsictl-watch
  namespace: vsictl-watch
spec:
  # Two pods would record each event twice, and a console takes one listener.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: vsictl-watch
  template:
    metadata:
      labels:
        app.kubernetes.io/name: vsictl-watch
      annotations:
        openshift.io/required-scc: restricted-v2
    spec:
      serviceAccountName: vsictl-watch
      containers:
        - name: watch
          image: machine-api-provider-ibmcloud
          command: [/usr/local/bin/vsictl]
          args:
            - watch
            - --events
            - --samples=/var/lib/vsictl/samples
            - --health-addr=:9440
            - --metrics-bind-address=:8081
            - --verbose
          # For the proxy variables, which OpenShift does not set here, and whose URLs may hold a password.
          envFrom:
            - secretRef: { name: vsictl-watch-env, optional: true }
          ports:
            - { name: metrics, containerPort: 8081 }
            - { name: probes, containerPort: 9440 }
          readinessProbe:
            httpGet: { path: /readyz, port: probes }
            timeoutSeconds: 5
          # A restart loses what the consoles have printed, so it takes a minute without an answer.
          livenessProbe:
            httpGet: { path: /healthz, port: probes }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 10m, memory: 50Mi }
          # restricted-v2 assigns the uid and the groups.
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: samples
              mountPath: /var/lib/vsictl
            - name: trusted-ca
              mountPath: /etc/pki/ca-trust/extracted/pem
              readOnly: true
      volumes:
        - name: samples
          emptyDir: {}
        # Not optional: the bundle is read at the start, so the pod must wait until OpenShift has filled it in.
        - name: trusted-ca
          configMap:
            name: trusted-ca
            items:
              - { key: ca-bundle.crt, path: tls-ca-bundle.pem }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: trusted-ca
  namespace: vsictl-watch
  labels:
    config.openshift.io/inject-trusted-cabundle: "true"
