# Caps what all sandboxes take together. When it is full, further tasks wait and none fails.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: sandtower
  namespace: sandtower
spec:
  hard:
    pods: "100"
    # A sandbox requests only a share of its limits: see `reserve_cpu` and `reserve_memory`.
    requests.cpu: "16"
    requests.memory: 64Gi
    limits.memory: 256Gi
