# Sandboxes get a namespace to themselves, since whoever may start one may also enter the others.
apiVersion: v1
kind: Namespace
metadata:
  name: sandtower
  labels:
    pod-security.kubernetes.io/enforce: restricted
