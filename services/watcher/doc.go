// Package watcher publishes facts about one cluster, and writes rule status and Kubernetes Events back to it.
//
// # Guarantees
//
// One watcher per cluster is active. At the start of its term it compares the cluster with the state stream and
// publishes only the difference, missed deletions included. It marks a kind as synced only while its facts are up to
// date. It publishes no fact of a cluster other than the one that is known under its name. Pods, workloads, namespaces
// and rules are always watched, and other kinds while a rule or a reload needs them.
//
// # From the cluster to the bus
//
//	rules ─► watchspec ─► reflectorManager ─► reflector ─┬─► facts and removals
//	         per kind     per term            per kind   └─► kindStates
//
// The rules come to one watchspec.Spec for each kind, which says what has to be read. The reflectorManager starts, restarts
// and stops the reflectors to match. A reflector, like client-go's, lists its kind (lister) and then watches it
// (watchLoop). It keeps no objects, only a factSummary of each published fact, by which it tells what has changed.
// kindStates publishes which kinds are synced, and the planner decides nothing about the others. Rules are objects too,
// so the reflectors of their kinds feed them back to the manager.
//
// # From the bus to the cluster
//
// Unless this is a dry run, the watcher copies the planner's reports into the rules' status (status.go), turns ledger
// entries into Events (events.go), and keeps the witness (witness.go). The witness is a note on Sexton's Lease of how
// far the store has got, by which an old copy of the store is noticed.
//
// # Answers to other services
//
// The watcher reads objects live for services that have no credentials for its cluster (lookup.go), and lists kinds for
// rules that are only being tried out (survey.go).
//
// # Two contexts
//
// Many functions take ctx and readCtx. The first lasts for the term and is for writes to the bus, since a write that is
// cut short ends the term. The second is for reads of the cluster, and ends as soon as the reflector is to stop.
package watcher
