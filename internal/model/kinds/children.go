package kinds

// The keys of further kinds that Kubernetes' controllers make, or that make others.
const (
	Claim                 = "PersistentVolumeClaim"
	Volume                = "PersistentVolume"
	Service               = "Service"
	Endpoints             = "Endpoints"
	EndpointSlice         = "EndpointSlice.discovery.k8s.io"
	ControllerRevision    = "ControllerRevision.apps"
	ReplicationController = "ReplicationController"
	Job                   = "Job.batch"
	CronJob               = "CronJob.batch"
	CRD                   = "CustomResourceDefinition.apiextensions.k8s.io"
)

// Those of them that are read, at the version to ask for.
var (
	ClaimKind   = Kind{APIVersion: "v1", Name: "PersistentVolumeClaim"}
	VolumeKind  = Kind{APIVersion: "v1", Name: "PersistentVolume"}
	ServiceKind = Kind{APIVersion: "v1", Name: "Service"}
	JobKind     = Kind{APIVersion: "batch/v1", Name: "Job"}
	CronJobKind = Kind{APIVersion: "batch/v1", Name: "CronJob"}
)
