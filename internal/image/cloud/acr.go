package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

// acrHost matches a registry's name, which may have a hash after a hyphen, in the public cloud and the two national ones.
var acrHost = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*\.azurecr\.(io|cn|us)$`)

const (
	// acrScope asks for a token that registries take, and the rest of Azure does not.
	acrScope = "https://containerregistry.azure.net/.default"
	// acrUser is the user that goes with a registry's refresh token.
	acrUser = "00000000-0000-0000-0000-000000000000"
	// acrTokenLife is less than the three hours for which such a token lasts.
	acrTokenLife = time.Hour
	maxACRAnswer = 64 << 10
)

// logInToACR gets a token from Entra ID for the pod's federated identity, and exchanges it at the registry for one of its own.
func logInToACR(ctx context.Context, client *http.Client, host string) (Token, error) {
	options := &azidentity.WorkloadIdentityCredentialOptions{}
	options.Retry.MaxRetries = 1
	if client != nil {
		options.Transport = client
	}
	identity, err := azidentity.NewWorkloadIdentityCredential(options)
	if err != nil {
		return Token{}, errors.New("the pod has no Azure workload identity")
	}
	access, err := identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{acrScope}})
	if refused, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok && refused.RawResponse != nil {
		return Token{}, refusal("Entra ID", refused.RawResponse.StatusCode, "")
	}
	if err != nil {
		return Token{}, errors.New("no token came from Entra ID")
	}
	return exchangeAtACR(ctx, *cmp.Or(client, http.DefaultClient), host, access.Token)
}

func exchangeAtACR(ctx context.Context, client http.Client, host, accessToken string) (Token, error) {
	form := url.Values{"grant_type": {"access_token"}, "service": {host}, "access_token": {accessToken}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+"/oauth2/exchange", strings.NewReader(form.Encode()))
	if err != nil {
		return Token{}, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// A redirect would take the token to another host.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := client.Do(request)
	if err != nil {
		return Token{}, errors.New("the registry cannot be reached to exchange the token")
	}
	defer func() { _ = response.Body.Close() }() // It has only been read.
	if response.StatusCode != http.StatusOK {
		return Token{}, refusal("the registry's token exchange", response.StatusCode, "")
	}
	var answer struct {
		RefreshToken string `json:"refresh_token"`
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxACRAnswer)).Decode(&answer) != nil || answer.RefreshToken == "" {
		return Token{}, errors.New("the answer of the registry's token exchange has no token")
	}
	return Token{User: acrUser, Password: answer.RefreshToken, Expires: time.Now().Add(acrTokenLife)}, nil
}
