# One daemon on each node, to inspect and monitor the JVMs of all its pods. See docs/deploy.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: vmd
  labels:
    app.kubernetes.io/name: vmd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: vmd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: vmd
    spec:
      # Every pod's processes, and through /proc their files.
      hostPID: true
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: vmd
          # Build deploy/Containerfile, push it, and name it here.
          image: vmd:0.1.0
          ports:
            - name: grpc
              containerPort: 7878
            - name: metrics
              containerPort: 7879
          securityContext:
            runAsUser: 0
            # The default AppArmor and SELinux policies keep one container from another's /proc entries.
            privileged: true
          readinessProbe:
            exec:
              command: ["vmd", "ls"]
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              memory: 256Mi
          volumeMounts:
            - name: state
              mountPath: /var/lib/vmd
      volumes:
        # Tokens, the certificate authority and the history outlast the pod.
        - name: state
          hostPath:
            path: /var/lib/vmd-kubernetes
            type: DirectoryOrCreate
