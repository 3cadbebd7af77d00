package view

import "time"

// ClusterTime converts a time on the planner's clock to the clock of the cluster's API server.
func (c *Cluster) ClusterTime(now time.Time) time.Time {
	if now.IsZero() {
		return now
	}
	return now.Add(-c.Skew)
}

// ObservedTime converts a time on the planner's clock to one that stands still while no planner sees the cluster.
func (c *Cluster) ObservedTime(now time.Time) time.Time {
	return now.Add(-c.Downtime.GetTotal().AsDuration())
}
