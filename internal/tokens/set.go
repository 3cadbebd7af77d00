package tokens

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"slices"
)

// Set is the tokens that are in force.
type Set []*Token

// Find returns the token with this secret, or nil. It compares hashes, and all of them, so that the time tells nothing.
func (s Set) Find(secret string) (found *Token) {
	hash := sha256.Sum256([]byte(secret))
	for _, token := range s {
		if subtle.ConstantTimeCompare(hash[:], token.hash[:]) == 1 {
			found = token
		}
	}
	return found
}

// Signer returns the token whose HMAC-SHA256 of the text is among the signatures, or nil.
func (s Set) Signer(text []byte, signatures [][]byte) (found *Token) {
	for _, token := range s {
		mac := hmac.New(sha256.New, token.secret())
		_, _ = mac.Write(text) // Writing to a hash never fails.
		sum := mac.Sum(nil)
		if slices.ContainsFunc(signatures, func(signature []byte) bool { return hmac.Equal(sum, signature) }) {
			found = token
		}
	}
	return found
}

// Has reports whether a token is still in force, with the same scope, clusters and namespaces.
func (s Set) Has(token *Token) bool {
	return slices.ContainsFunc(s, func(t *Token) bool { return t.hash == token.hash && t.SeesTheSame(token) })
}

// SeesTheSame reports whether two tokens have the same scope, clusters and namespaces.
func (t *Token) SeesTheSame(other *Token) bool {
	return t.Scope == other.Scope && slices.Equal(t.Clusters, other.Clusters) && slices.Equal(t.Namespaces, other.Namespaces)
}
