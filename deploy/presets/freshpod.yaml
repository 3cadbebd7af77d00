# For a development cluster: when a tag is pushed, every workload that uses it is refreshed, with no annotation needed.
# After `kind load` or `minikube image load`, run `sexton notify IMAGE --local`.
# System namespaces, protected objects and pods without an owner are left alone.
apiVersion: sexton.dev/v1alpha1
kind: RefreshRule
metadata:
  name: freshpod
spec:
  mode: Enforce
  namespaces: ["*"]
  images: ["*"]
  strategy: Auto
