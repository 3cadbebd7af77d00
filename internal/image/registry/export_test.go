package registry

import (
	"context"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
)

func (c *Client) SetLoginTimeout(timeout time.Duration) { c.own.timeout = timeout }

// OwnPassword returns the password that the client would send to a repository, without asking that repository.
func (c *Client) OwnPassword(ctx context.Context, repository string, hasTLS bool) (string, error) {
	parsed, err := name.NewRepository(repository)
	if err != nil {
		return "", err
	}
	found, err := c.own.get(ctx, hostOf(repository), parsed, hasTLS)
	return found.config.Password, err
}

// Passwords returns those that are tried for a repository, in their order.
func (k *Keyring) Passwords(repository string) (passwords []string) {
	for _, login := range k.loginsFor(repository) {
		passwords = append(passwords, login.config.Password)
	}
	return passwords
}

func (c *Client) SetListTimeout(timeout time.Duration) { c.listTimeout = timeout }
