# All that Sandtower asks of a cluster. It reads no secret, and nothing outside this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandtower
  namespace: sandtower
rules:
  # A sandbox is a pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  # One exec carries all that goes in and out. Over a WebSocket, it counts as `get` too.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  # This raises the limits of a sandbox that runs.
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  # These say why a pod waits.
  - apiGroups: [""]
    resources: [events, resourcequotas]
    verbs: [list]
  # Pods belong to a Lease, which belongs to a Job that expires when Sandtower stops renewing it.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, delete]
  # This tells whether a policy closes the sandboxes' network.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
# For a supervisor inside the cluster. Sandboxes do not use it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandtower
  namespace: sandtower
---
# Put people into the group, or name them here.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandtower
  namespace: sandtower
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sandtower
subjects:
  - kind: ServiceAccount
    name: sandtower
    namespace: sandtower
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: sandtower-users
