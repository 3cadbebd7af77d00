package cloud

import (
	"context"
	"errors"
	"net/http"
	"regexp"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

// garHost matches Artifact Registry, and the hosts of Container Registry that it has taken over.
var garHost = regexp.MustCompile(`^([a-z][a-z0-9-]*-docker\.pkg\.dev|((us|eu|asia)\.)?gcr\.io)$`)

// logInToGAR uses Google's application default credentials, whose access token is the password.
func logInToGAR(ctx context.Context, client *http.Client, _ string) (Token, error) {
	if client != nil {
		ctx = context.WithValue(ctx, oauth2.HTTPClient, client)
	}
	source, err := google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return Token{}, errors.New("the pod has no Google credentials")
	}
	token, err := source.Token()
	if refused, answered := errors.AsType[*oauth2.RetrieveError](err); answered {
		return Token{}, refusal("Google", refused.Response.StatusCode, refused.ErrorCode)
	}
	if err != nil {
		return Token{}, errors.New("no token came from Google")
	}
	return Token{User: "oauth2accesstoken", Password: token.AccessToken, Expires: token.Expiry}, nil
}
