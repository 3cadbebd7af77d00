package doctor

import (
	"time"

	"github.com/sexton-dev/sexton/internal/tokens"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// JudgeTokens judges the tokens file by the error of its last read, and each of its issuers.
func JudgeTokens(broken error, issuers []tokens.Health) []*pb.Finding {
	r := report{check: "tokens"}
	if broken != nil {
		r.add(Problem, "tokens file", "the tokens file cannot be used, so the former one stays in force: %v", broken)
	}
	for _, issuer := range issuers {
		switch {
		case issuer.Err == nil:
			r.add(OK, issuer.URL, "the issuer %s gives its keys", issuer.URL)
		case issuer.KeysUntil.IsZero():
			r.add(Problem, issuer.URL, "the issuer %s fails, so its tokens get 503: %v", issuer.URL, issuer.Err)
		default:
			r.add(Warning, issuer.URL, "the issuer %s fails, and its known keys count until %s: %v",
				issuer.URL, issuer.KeysUntil.UTC().Format(time.RFC3339), issuer.Err)
		}
	}
	return r.findings
}
