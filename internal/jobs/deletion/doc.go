// Package deletion is the policy of every job that deletes objects under a rule with a grace and a brake.
//
// Such a job says only which objects are to go, and why. This package decides whether and when they do. A case is about
// one object under one rule, and is decided afresh from the view whenever something that bears on it changes.
//
// # The way of one delete
//
// A delete has to pass these steps in this order. The first that it does not pass gives the case its standing,
// except that an operator's refusal also shows under a suspended rule or a dry run.
//
//	assessed           The job's Rule.Assess gives a cause.                          pending.go
//	   │                 no cause: the grace and any hold end
//	   │                 an operator has refused its parent's delete: skipped        consent.go
//	   │                 the cause cannot be seen: the grace stands still
//	   │                 the cause has a date: a warning shortly before that         forecast.go
//	   ▼
//	not protected      No mark on it, its namespace or its ancestors keeps it.       steps.go
//	   │                 otherwise: skipped, and the grace and any hold end
//	   ▼
//	grace begins       It runs on while the next two steps hold the delete.          grace.go
//	   │                 it is spared, or a long grace is far from over: it waits     longgrace.go
//	   │                 the deleter looks for mentions meanwhile, and one keeps it   mentions.go
//	   │                 a suspended rule, a dry run or a mistaken mark stops here, and uses no budget
//	   ▼
//	operator's word    Nobody has refused it, and it is approved if it has to be.    consent.go
//	   │                 otherwise: skipped, or held for `sexton approve`
//	   ▼
//	brake              Its recent deletes and those to come are within its budget.   brake.go
//	   │                 otherwise: all of them are held for `sexton approve`
//	   ▼
//	grace is over      Nor is there a pause, or a window that is closed.             steps.go
//	   │                 otherwise: it waits, and counts as a delete to come
//	   ▼
//	its turn           A running pod's owner has all of its other pods available.    eviction.go
//	   │                 otherwise: it waits, and counts as a delete to come
//	   ▼
//	command            The deleter reads the object, and calls Rule.Reassess.        package tracker
//	   │                 the cause is not borne out: the grace begins again
//	   ▼
//	counted            It uses budget until one period after the command has ended.  budget.go
//
// The brake and an owner's turn depend on other cases, so a delete is decided in two passes. [Policy.Decide] takes it as
// far as it can go alone. Once every case is up to date, [Policy.Unblocked] decides those that wait, one after another.
//
// # Guarantees
//
//   - Nothing is deleted on an incomplete view. While a kind is being listed, a case stays as it is.
//   - A cause lasts for the whole grace. Only the time for which it was seen counts, and another cause begins again.
//   - No date comes early because one clock is wrong: both the planner's and the cluster's have to reach it.
//   - An approval covers one cause, one generation of the rule, and the harms that were shown. A rejection or a drop
//     outlasts edits of the rule, and holds the delete of whatever would take the object along.
//   - No period of the brake sees more deletes without an approval than the brake allows. A burst that is too large is
//     held whole, before its first delete. A Namespace counts as 20, and a brake of 0 is off. Under a brake by
//     namespace, this and the next guarantee hold for each namespace on its own.
//   - Time does not lift the brake's hold, nor does applying the rule anew. An operator's answer does, or an edit of the
//     rule's brake, or the end of the cause. A hold whose rule stays away is forgotten after policy.AbsenceLimit.
//   - The running pods of one owner go one at a time, whichever rules want them gone.
//   - All of this holds across a failover, since everything that is remembered is in the stored case.
//
// This package sees only the view. The gate checks on live reads what a delete would take along, and the ancestors that
// are not watched.
//
// # Writing a job that deletes
//
// Package expiry is the model. A new job's package has:
//
//   - rule.go, with the CRD's type, whose spec embeds rules.DeletingSpec, and a rules.Kind, whose compiler returns a
//     type that embeds rules.Deleting and sets its Targets and Labels, which say what it selects.
//   - job.go, which returns [NewJob] for that kind. The table in package jobs gets a row for it.
//   - assess.go, with the three methods of [Rule]. Assess and Reassess should share one function, so that the planner
//     and the deleter come to the same [Assessment.Basis].
//
// A fact has all labels, but only the annotations that Sexton knows. Anything else has to be asked for with the compiler's
// NeedField, and is then in the fact's fields for both methods. Assess also decides whether to spare what GitOps tracks,
// as expiry does. This package does not.
//
// A job whose cause lies in another object than its target also wraps [Policy], to touch its cases when that changes.
package deletion
