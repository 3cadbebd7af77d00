// Package sandbox runs a throwaway Kubernetes cluster from plain processes, with
// no root and no Docker. The tests, "make demo" and "make sandbox" all use it.
//
// The control plane is real: [Start] runs etcd, kube-apiserver, the controller
// manager and the scheduler, so RBAC, admission, evictions and the workload
// controllers behave as they do in any cluster. [StartRegistry] serves real
// images over the registry protocol.
//
// The node is simulated: [SimulatedNode] runs no container. It chooses images
// by a kubelet's rules and writes the pod status that a kubelet would write.
// Package node, next to this one, runs a real kubelet.
//
// Nothing here reads or writes the user's kubeconfig. Child processes get an
// environment of their own, whose home is the state folder. On Linux they die
// with the process that started them; elsewhere only [Cluster.Stop] ends them.
package sandbox
