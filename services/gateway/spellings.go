package gateway

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/planning/team"
	"github.com/sexton-dev/sexton/internal/planning/view"
	"github.com/sexton-dev/sexton/internal/tokens"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// spellingTimeout leaves time to store the push, since Gitea waits 5 s and does not try again.
	spellingTimeout = 2 * time.Second
	maxSpellings    = 16
)

// inEverySpelling adds a delivery for each other case in which opted-in workloads write a pushed tag. It is for a
// registry that does not tell tags apart by case: for any other, app:RC1 and app:rc1 are two images.
func (g *Gateway) inEverySpelling(ctx context.Context, token *tokens.Token, deliveries []pushes.Delivery) []pushes.Delivery {
	all := slices.Clone(deliveries)
	for _, delivery := range deliveries {
		for _, image := range g.otherSpellings(ctx, token, delivery.Push.GetImage()) {
			push := proto.CloneOf(delivery.Push)
			push.Image = image
			all = append(all, pushes.Delivery{Push: push, SenderID: delivery.SenderID})
		}
	}
	return all
}

// otherSpellings returns the names that a token's workloads use for an image and that differ from it only in the case of the tag.
func (g *Gateway) otherSpellings(ctx context.Context, token *tokens.Token, image string) (others []string) {
	repository := imagename.Repository(image)
	if tag := image[len(repository):]; tag == strings.ToUpper(tag) {
		return nil // The tag has no letters, so it has one spelling.
	}
	ctx, cancel := context.WithTimeout(ctx, spellingTimeout)
	defer cancel()
	own := team.Filter{Namespaces: token.Namespaces, Clusters: token.Clusters}
	err := bus.Scan(ctx, g.Bus, bus.Cases(""), func(stored *pb.Case) {
		if !own.Has(stored) {
			return
		}
		for _, track := range view.Tracks(stored) {
			for _, name := range track.GetNames() {
				spelled := repository + name[len(imagename.Repository(name)):]
				isNew := spelled != image && !slices.Contains(others, spelled) && len(others) < maxSpellings
				if isNew && imagename.Same(strings.ToLower(name), image) {
					others = append(others, spelled)
				}
			}
		}
	})
	if err != nil {
		g.Log.WarnContext(ctx, "a push may miss workloads that write its tag with capitals", "image", image, "error", err)
	}
	return others
}
