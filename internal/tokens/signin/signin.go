// Package signin has the routes and bodies by which the console and `sexton login` sign a person in, with an authorization
// code and PKCE. The client keeps every secret of a sign-in, so any gateway can serve any step. The gateway makes the calls
// to the issuer, so the console's page talks to nobody else, and a client needs neither the issuer's CA nor its CORS.
package signin

// The routes. The first takes a GET, and the others a POST of a Request. None needs a token.
const (
	IssuersRoute = "/signin/issuers"
	StartRoute   = "/signin/start"
	FinishRoute  = "/signin/finish"
	RefreshRoute = "/signin/refresh"
)

// Issuers lists the URLs of the issuers with which people can sign in.
type Issuers struct {
	Issuers []string `json:"issuers"`
}

// Request is the body of each step.
type Request struct {
	Issuer string `json:"issuer"`
	// RedirectURI is for the start and the finish.
	RedirectURI string `json:"redirectUri,omitempty"`
	// These are for the finish: the issuer's code, and two values of the Attempt.
	Code     string `json:"code,omitempty"`
	Verifier string `json:"verifier,omitempty"`
	Nonce    string `json:"nonce,omitempty"`
	// RefreshToken is for a refresh.
	RefreshToken string `json:"refreshToken,omitempty"`
}

// Attempt answers the start. The client sends the person to the URL, and accepts only a return that has the state.
type Attempt struct {
	URL      string `json:"url"`
	State    string `json:"state"`
	Verifier string `json:"verifier"`
	Nonce    string `json:"nonce"`
}

// Session answers the finish and a refresh.
type Session struct {
	// Token is the issuer's ID token, which the API takes as a bearer token.
	Token string `json:"token"`
	// RefreshToken is empty if the issuer gives none.
	RefreshToken string `json:"refreshToken,omitempty"`
}
