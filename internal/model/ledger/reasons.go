package ledger

// Results lists every result.
var Results = []string{Done, Skipped, Waiting, Held, DryRun, Failed}

// Reasons lists every constant of this package that is a reason. A test holds it to that.
var Reasons = []string{
	Aborted, AdmissionNotInForce, AlreadyCurrent, AlreadyDone, AlreadyGone, AlwaysPulls, AmongNewest, Approved, AwaitingApproval,
	AwaitingDeletion, AwaitingPromotion, AwaitingReady, AwaitingStage, AwaitingTurn, BarePod, Baseline, Brake, CannotWatch,
	CaseTooLarge, CleanedUp, ClockSkew, ClusterNotListed, ClusterRenamed, ClusterReplaced, ClusterUnavailable, ConcurrencyLimit,
	ConditionFalse, ConfigChanged, Conflict, Contested, Cooldown, CopyFailed, CurrentInstance, CurrentUnknown, Debounce, Degraded,
	Deleting, DeploymentPaused, DigestUnknown, DiscoveryUnavailable, DisruptionBudget, Dropped, DryRunMode, EmptySelector, Expired,
	Expiring, ExpressionFailed, FinalizerAdded, Flapping, Forbidden, Forgotten, GitOpsManaged, Grace, HasController, ImagePushed, InUse,
	Inherited, Internal, InvalidAnchor, InvalidAnnotation, InvalidExpression, InvalidInventory, InvalidPath, InvalidSelector,
	InvalidSpec, InventoryGone, InventoryKept, KindNotAllowed, KindRemoved, LookUpFailed, LookUpRecovered, Mentioned, NewVersion,
	NewerInstance, NewerThanChange, NewerThanPush, NextChange, NextPush, NextRun, NextVersion, NoExpiry, NoInventory, NoLongerWanted,
	NoPods, NotFollowed, NotMentioned, NotOptedIn, NotOwned, NotReady, NotSelected, NotWatched, OldInstance, OptedInAfterPush,
	OtherObject, OutOfScope, OutsideWindow, OwnerClusterUnavailable, OwnerDeleted, OwnerExists, OwnerGone, OwnerReplaced, OwnerUnknown,
	OwnsImages, Paused, PinTakenOff, PinnedBySexton, PinnedByUser, PodRemoved, PollFailed, Protected, ProtectedContents,
	ProtectedNamespace, PullPolicyKeepsOldImage, PullsHeldImage, PushStalled, Queued, Refreshed, Rejected, RejectedByOperator,
	Requested, Restored, Resumed, Retried, Reverted, RolledBack, RollingBack, RuleChanged, RuleNotReady, RuleRemoved, RuleSuspended,
	SearchFailed, SelectorMatches, SelectorMismatch, ServerError, SlowList, StageCycle, Stalled, StillStale, StoreDamaged,
	StoreRestored, StrategyNotApplicable, Superseded, TagMoved, TagNotFound, TargetGone, Throttled, Undecodable, UnknownKind,
	UnknownOrder, UnknownStage, Unstamped, Unsupported, UnusedUnproven, UpdateFailed, UpdateInProgress, WouldPullHeldImage,
	WrongCluster,
}
