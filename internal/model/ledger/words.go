package ledger

// Actions.
const (
	Delete       = "delete"
	Evict        = "evict"
	Rollout      = "rollout"
	Pin          = "pin"
	Adopt        = "adopt"
	Release      = "release"
	AddFinalizer = "addFinalizer"
	Finalize     = "finalize"
	Restore      = "restore"
	// SetImage moves containers to another tag. Rollback puts back the images that ran before a refresh.
	SetImage = "setImage"
	Rollback = "rollback"
	// Repin puts back a pin that an apply has taken off. Disown ends Sexton's being a field manager of a workload.
	Repin  = "repin"
	Disown = "disown"
	// Refresh is the verdict on a workload.
	Refresh = "refresh"
	// Decode is the action of a message that could not be read.
	Decode = "decode"
	// Check is the action of a report on an object's annotations and labels. It changes nothing.
	Check = "check"
)

// Actions of operators.
const (
	Approve = "approve"
	Reject  = "reject"
	Pause   = "pause"
	Resume  = "resume"
	Retry   = "retry"
	Drop    = "drop"
	Forget  = "forget"
	Backup  = "backup"
	// The command line does these itself, and reports them to the gateway.
	Notify          = "notify"
	Unpin           = "unpin"
	RemoveFinalizer = "removeFinalizer"
)

// Reasons for what an operator did, besides RejectedByOperator, Dropped, Paused and Requested.
const (
	Approved  = "Approved"
	Resumed   = "Resumed"
	Retried   = "Retried"
	Forgotten = "Forgotten"
)

// Results.
const (
	Done    = "done"
	Skipped = "skipped"
	Waiting = "waiting"
	Held    = "held"
	DryRun  = "dryRun"
	Failed  = "failed"
)

// Reasons for what was done.
const (
	ImagePushed      = "ImagePushed"
	ConfigChanged    = "ConfigChanged"
	NewVersion       = "NewVersion"
	Expired          = "Expired"
	Refreshed        = "Refreshed"
	PodRemoved       = "PodRemoved"
	AlreadyGone      = "AlreadyGone"
	SelectorMatches  = "SelectorMatches"
	SelectorMismatch = "SelectorMismatch"
	FinalizerAdded   = "FinalizerAdded"
	OwnerDeleted     = "OwnerDeleted"
	InventoryGone    = "InventoryGone"
	NoInventory      = "NoInventory"
	InventoryKept    = "InventoryKept"
	RuleRemoved      = "RuleRemoved"
	OwnerReplaced    = "OwnerReplaced"
	ClusterNotListed = "ClusterNotListed"
	OldInstance      = "OldInstance"
	Requested        = "Requested"
	CleanedUp        = "CleanedUp"
	PinTakenOff      = "PinTakenOff"
	OwnsImages       = "OwnsImages"
)

// Reasons for a skip.
const (
	AlreadyCurrent          = "AlreadyCurrent"
	NewerThanPush           = "NewerThanPush"
	NotReady                = "NotReady"
	NoPods                  = "NoPods"
	NotOptedIn              = "NotOptedIn"
	OptedInAfterPush        = "OptedInAfterPush"
	InvalidAnnotation       = "InvalidAnnotation"
	Protected               = "Protected"
	ProtectedNamespace      = "ProtectedNamespace"
	BarePod                 = "BarePod"
	PinnedByUser            = "PinnedByUser"
	DeploymentPaused        = "DeploymentPaused"
	PullPolicyKeepsOldImage = "PullPolicyKeepsOldImage"
	GitOpsManaged           = "GitOpsManaged"
	AlwaysPulls             = "AlwaysPulls"
	DigestUnknown           = "DigestUnknown"
	PinnedBySexton          = "PinnedBySexton"
	StrategyNotApplicable   = "StrategyNotApplicable"
	Superseded              = "Superseded"
	TagMoved                = "TagMoved"
	TagNotFound             = "TagNotFound"
	NotFollowed             = "NotFollowed"
	Baseline                = "Baseline"
	NextRun                 = "NextRun"
	UpdateFailed            = "UpdateFailed"
	TargetGone              = "TargetGone"
	NoLongerWanted          = "NoLongerWanted"
	Dropped                 = "Dropped"
	DryRunMode              = "DryRun"
	AlreadyDone             = "AlreadyDone"
	EmptySelector           = "EmptySelector"
	InvalidSelector         = "InvalidSelector"
	InvalidInventory        = "InvalidInventory"
	OwnerGone               = "OwnerGone"
	OtherObject             = "OtherObject"
	Inherited               = "Inherited"
	InUse                   = "InUse"
	NotOwned                = "NotOwned"
	KindNotAllowed          = "KindNotAllowed"
	KindRemoved             = "KindRemoved"
	InvalidAnchor           = "InvalidAnchor"
	OwnerExists             = "OwnerExists"
	NewerInstance           = "NewerInstance"
	RejectedByOperator      = "RejectedByOperator"
	Restored                = "Restored"
	Unsupported             = "UnsupportedAnnotation"
	NotWatched              = "NotWatched"
	NewerThanChange         = "NewerThanChange"
	Mentioned               = "Mentioned"
	SearchFailed            = "SearchFailed"
	NotMentioned            = "NotMentioned"
	AmongNewest             = "AmongNewest"
	ExpressionFailed        = "ExpressionFailed"
)

// Reasons that only `sexton why` and `sexton plan` give.
const (
	NextPush        = "NextPush"
	NextChange      = "NextChange"
	NextVersion     = "NextVersion"
	PullsHeldImage  = "PullsHeldImage"
	NoExpiry        = "NoExpiry"
	OutOfScope      = "OutOfScope"
	Unstamped       = "Unstamped"
	CurrentInstance = "CurrentInstance"
	NotSelected     = "NotSelected"
	HasController   = "HasController"
	ConditionFalse  = "ConditionFalse"
)

// Reasons for a wait or a hold.
const (
	Queued               = "Queued"
	Debounce             = "Debounce"
	Cooldown             = "Cooldown"
	ConcurrencyLimit     = "ConcurrencyLimit"
	AwaitingReady        = "AwaitingReady"
	AwaitingPromotion    = "AwaitingPromotion"
	UpdateInProgress     = "UpdateInProgress"
	DisruptionBudget     = "DisruptionBudget"
	ClusterUnavailable   = "ClusterUnavailable"
	Throttled            = "Throttled"
	Conflict             = "Conflict"
	Paused               = "Paused"
	RuleSuspended        = "RuleSuspended"
	RuleChanged          = "RuleChanged"
	PushStalled          = "PushStalled"
	RuleNotReady         = "RuleNotReady"
	Contested            = "Contested"
	Deleting             = "Deleting"
	AwaitingDeletion     = "AwaitingDeletion"
	DiscoveryUnavailable = "DiscoveryUnavailable"
	Grace                = "Grace"
	Flapping             = "Flapping"
	Expiring             = "Expiring"
	OutsideWindow        = "OutsideWindow"
	CopyFailed           = "CopyFailed"
	OwnerUnknown         = "OwnerUnknown"
	WrongCluster         = "WrongCluster"
	AwaitingApproval     = "AwaitingApproval"
	AwaitingStage        = "AwaitingStage"
	RollingBack          = "RollingBack"
	Brake                = "BrakeEngaged"
	ClusterReplaced      = "ClusterReplaced"
	ClusterRenamed       = "ClusterRenamed"
	UnknownOrder         = "UnknownOrder"
	ProtectedContents    = "ProtectedContents"
	WouldPullHeldImage   = "WouldPullHeldImage"
	AwaitingTurn         = "AwaitingTurn"
	ClockSkew            = "ClockSkew"
	UnusedUnproven       = "UnusedUnproven"
	StoreRestored        = "StoreRestored"
	StoreDamaged         = "StoreDamaged"
	AdmissionNotInForce  = "AdmissionNotInForce"
)

// Reasons for which a rule is not ready.
const (
	InvalidSpec             = "InvalidSpec"
	UnknownKind             = "UnknownKind"
	InvalidPath             = "InvalidPath"
	InvalidExpression       = "InvalidExpression"
	CannotWatch             = "CannotWatch"
	SlowList                = "SlowList"
	OwnerClusterUnavailable = "OwnerClusterUnavailable"
	CurrentUnknown          = "CurrentIdUnknown"
	UnknownStage            = "UnknownStage"
	StageCycle              = "StageCycle"
)

// Reasons for a failure.
const (
	Stalled     = "Stalled"
	Aborted     = "Aborted"
	Degraded    = "Degraded"
	StillStale  = "StillStale"
	Reverted    = "Reverted"
	RolledBack  = "RolledBack"
	Forbidden   = "Forbidden"
	Rejected    = "Rejected"
	ServerError = "ServerError"
	Undecodable = "Undecodable"
	Internal    = "InternalError"
)

// IsStall reports whether a reason is that of a failed refresh which holds its push back from other workloads.
func IsStall(reason string) bool {
	return reason == Stalled || reason == Aborted || reason == Degraded || reason == RolledBack
}

// IsPause reports whether a reason is that of a pause, an operator's or Sexton's own, which `sexton resume` lifts.
func IsPause(reason string) bool { return reason == Paused || IsHold(reason) }

// IsHold reports whether a reason says that Sexton cannot trust its store.
func IsHold(reason string) bool { return reason == StoreRestored || reason == StoreDamaged }

// RecoveredAnswer is the id of the answer in which a watcher gives back the refusals that the store has lost.
const RecoveredAnswer = "recovered"
