package kinds

// The kinds of the policy that adds digests to pods, at their stable version. A cluster may serve an earlier one.
var (
	AdmissionPolicy  = Kind{APIVersion: "admissionregistration.k8s.io/v1", Name: "MutatingAdmissionPolicy"}
	AdmissionBinding = Kind{APIVersion: "admissionregistration.k8s.io/v1", Name: "MutatingAdmissionPolicyBinding"}
)
