package registry

import (
	"context"
	"errors"

	"github.com/sexton-dev/sexton/internal/image/versions"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var errSlowChoice = errors.New("choosing among the repository's tags takes too long" + deleteOldTags)

// Select lists a repository's tags once, and returns each selection with its highest tag. Those of one policy should be adjacent,
// since they then share the most of the work.
func (c *Client) Select(ctx context.Context, repository string, asked []*pb.Selection) ([]*pb.Selection, error) {
	tags, err := c.List(ctx, repository)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.listTimeout)
	defer cancel()
	selections := make([]*pb.Selection, len(asked))
	var chooser *versions.Chooser
	for i, selection := range asked {
		if ctx.Err() != nil {
			return nil, errSlowChoice
		}
		if i == 0 || selection.GetFollow() != asked[i-1].GetFollow() {
			policy, err := versions.ParseAny(selection.GetFollow())
			if err != nil { // The planner has parsed it, so this is the watcher of an earlier release.
				return nil, errors.New("a policy of `follow` is unknown to the watcher that has the pull secrets; upgrade it")
			}
			chooser = versions.NewChooser(policy, tags)
		}
		selections[i] = &pb.Selection{
			Follow: selection.GetFollow(), Present: selection.GetPresent(), Highest: chooser.Highest(selection.GetPresent()),
		}
	}
	return selections, nil
}
