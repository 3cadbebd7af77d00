package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/tokens"
)

// reloadEvery is how often the tokens file is read. A change counts once two reads agree. Polling also sees a Secret's
// volume being swapped.
const reloadEvery = time.Second

// LoadTokens reads the tokens file, if there is one. Call it before Handler.
func (g *Gateway) LoadTokens() error {
	_, err := g.reloadTokens()
	return err
}

// reloadTokens reads the tokens file, and reports whether it has put other tokens in force.
func (g *Gateway) reloadTokens() (changed bool, err error) {
	if g.TokensFile == "" {
		return false, nil
	}
	text, err := tokens.ReadFile(g.TokensFile)
	// The first half of a file that is being written may be valid, and allow more than the whole. So after the first load,
	// a text counts only once two reads in a row have returned it.
	settled := g.tokensSeen != nil && bytes.Equal(text, g.tokensSeen)
	g.tokensSeen = text
	isFirstLoad := g.fromFile.Load() == nil
	hasChanged := settled && !bytes.Equal(text, g.tokensText)
	if err == nil && !isFirstLoad && !hasChanged {
		return false, nil
	}
	set, malformed := tokens.Parse(text)
	err = errors.Join(err, malformed)
	if err == nil && g.Token != "" && set.Find(g.Token) != nil {
		err = errors.New("one of its tokens is the same as SEXTON_TOKEN, which allows everything")
	}
	if err != nil {
		return false, fmt.Errorf("--tokens-file: %w", err)
	}
	g.tokensText = text
	g.fromFile.Store(&set)
	return true, nil
}

// followTokens reloads the tokens file until ctx ends. While the file is broken the former tokens stay in force, so that a
// typo locks out no pipeline.
func (g *Gateway) followTokens(ctx context.Context) {
	reported := ""
	for backoff.Sleep(ctx, reloadEvery) {
		changed, err := g.reloadTokens()
		if changed {
			g.Log.InfoContext(ctx, "read the tokens file again", "tokens", len(*g.fromFile.Load()))
		} else if err != nil && err.Error() != reported {
			g.Log.WarnContext(ctx, "the former tokens stay in force", "error", err)
		}
		reported = fmt.Sprint(err)
	}
}

// inForce returns the tokens that are accepted now.
func (g *Gateway) inForce() (set tokens.Set) {
	if g.root != nil {
		set = append(set, g.root)
	}
	if fromFile := g.fromFile.Load(); fromFile != nil {
		set = append(set, *fromFile...)
	}
	return set
}
