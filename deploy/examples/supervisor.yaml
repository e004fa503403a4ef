# Keeps a supervisor in the cluster, so that tasks go on while your own machine sleeps.
#
#   kubectl -n sandtower create secret generic sandtower-model --from-literal OPENAI_API_KEY=...
#   kubectl apply -f deploy/examples/supervisor.yaml
#   kubectl -n sandtower exec -it supervisor-0 -- sandtower
#
# The role lets its holders enter every pod of the namespace, so they can all read that key.
apiVersion: apps/v1
kind: StatefulSet # which never runs two pods on one home
metadata:
  name: supervisor
  namespace: sandtower
spec:
  replicas: 1
  selector:
    matchLabels:
      sandtower/role: supervisor
  template:
    metadata:
      labels:
        sandtower/role: supervisor # which the policy let-supervisor-out selects
    spec:
      serviceAccountName: sandtower
      terminationGracePeriodSeconds: 120 # for live tasks to reach a checkpoint
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch # or each start would open up the home's private files
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: supervisor
          image: registry.example.com/sandtower-supervisor:1 # from supervisor.Dockerfile
          # A supervisor runs in the background, and any command starts one if none runs. So the
          # pod's own process only starts the first, and drains the last when the pod is deleted.
          # `sandtower resume --all` continues the drained tasks in the next pod.
          command:
            - sh
            - -ec
            - |
              mkdir -p -m 700 "$SANDTOWER_HOME"
              [ -e "$SANDTOWER_HOME/config.toml" ] || echo "$FIRST_CONFIG" >"$SANDTOWER_HOME/config.toml"
              trap 'sandtower shutdown --drain; exit 0' TERM
              sandtower slots || true # a mistake in config.toml must not lock you out of the pod
              sleep infinity &
              wait
          env:
            - name: SANDTOWER_HOME
              value: /data/home
            # The home's config.toml starts as this. Later changes are made in that file.
            - name: FIRST_CONFIG
              value: |
                backend = "kubernetes"
                idle_exit = "8760h" # a year, in place of ten minutes

                [kubernetes]
                image = "registry.example.com/sandtower-sandbox:1"
          envFrom:
            - secretRef:
                name: sandtower-model
                optional: true
          resources:
            requests:
              cpu: 500m
              memory: 1Gi
            limits:
              memory: 4Gi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
  volumeClaimTemplates:
    # The journal is SQLite's, so choose a class of block storage and not a network file system.
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
