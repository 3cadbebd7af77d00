package watcher

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	publishedCounter = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "sexton_facts_published_total", Help: "Facts and removals that the watcher has published.",
	}, []string{"cluster", "kind"})
	syncedGauge = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_watch_synced", Help: "1 while the active watcher follows a kind.",
	}, []string{"cluster", "kind"})
	listingSecondsGauge = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_watch_listing_seconds", Help: "How long the active watcher has been listing a kind. 0 while it is not.",
	}, []string{"cluster", "kind"})
	otherStoresGauge = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_other_stores", Help: "Other installations of Sexton, with stores of their own, that act on the cluster.",
	}, []string{"cluster"})
)
