# A sandbox needs no network: Sandtower reaches it through the API server and the kubelet.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: sandtower
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# A network plugin may ignore policies without a word. A witness runs none of the model's code. It
# shows that an address answers, so that a sandbox's failure to reach it proves the policy above.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: let-witness-out
  namespace: sandtower
spec:
  podSelector:
    matchLabels:
      sandtower/role: witness
  policyTypes: [Egress]
  egress:
    - {}
---
# A supervisor inside the cluster calls the API server, the model and the hosts that tasks allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: let-supervisor-out
  namespace: sandtower
spec:
  podSelector:
    matchLabels:
      sandtower/role: supervisor
  policyTypes: [Egress]
  egress:
    - {}
