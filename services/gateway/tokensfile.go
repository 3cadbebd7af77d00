package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/support/livefile"
	"github.com/sexton-dev/sexton/internal/tokens"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// reloadEvery is how often a stream's token is checked again.
const reloadEvery = time.Second

// LoadTokens reads the tokens file, if there is one. Call it before Handler. A later call reads the file again.
func (g *Gateway) LoadTokens() (err error) {
	switch {
	case g.tokensFile != nil:
		_, err = g.tokensFile.Reload()
	case g.TokensFile != "":
		g.tokensFile, err = livefile.Load(g.TokensFile, g.parseTokens)
	}
	if err != nil {
		return fmt.Errorf("--tokens-file: %w", err)
	}
	return nil
}

func (g *Gateway) parseTokens(text []byte) (tokens.File, error) {
	file, err := tokens.Parse(text)
	if g.Token != "" && file.Find(g.Token) != nil {
		return tokens.File{}, errors.New("one of its tokens is the same as SEXTON_TOKEN, which allows everything")
	}
	file.Inherit(g.tokensFile.Get())
	return file, err
}

// followTokens reloads the tokens file until ctx ends.
func (g *Gateway) followTokens(ctx context.Context) {
	if g.tokensFile != nil {
		g.tokensFile.Follow(ctx, g.Log, "tokens")
	}
}

// inForce returns the tokens that are accepted now, apart from those of issuers.
func (g *Gateway) inForce() (set tokens.Set) {
	if g.root != nil {
		set = append(set, g.root)
	}
	return append(set, g.tokensFile.Get().Set...)
}

// tokenTroubles returns what this gateway knows to be wrong with the tokens file and its issuers. It waits for no issuer.
func (g *Gateway) tokenTroubles(ctx context.Context) []*pb.Finding {
	return slices.DeleteFunc(g.judgeTokens(ctx, (*tokens.Issuer).Health), func(finding *pb.Finding) bool {
		return finding.GetResult() == doctor.OK
	})
}

// checkTokens judges the tokens file, and tries each of its issuers.
func (g *Gateway) checkTokens(ctx context.Context) []*pb.Finding {
	return g.judgeTokens(ctx, (*tokens.Issuer).Check)
}

// judgeTokens tells nothing to a caller who is for some clusters or namespaces, since the file is about everyone's.
func (g *Gateway) judgeTokens(ctx context.Context, healthOf func(*tokens.Issuer, context.Context) tokens.Health) []*pb.Finding {
	token := callerOf(ctx).token
	if g.tokensFile == nil || len(token.Clusters) > 0 || !token.Namespaces.IsAll() {
		return nil
	}
	issuers := g.tokensFile.Get().Issuers
	healths := make([]tokens.Health, len(issuers))
	var asking sync.WaitGroup
	for i, issuer := range issuers {
		asking.Go(func() { healths[i] = healthOf(issuer, ctx) })
	}
	asking.Wait()
	return doctor.JudgeTokens(g.tokensFile.Problem(), healths)
}
