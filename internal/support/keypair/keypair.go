// Package keypair serves TLS from files.
package keypair

import (
	"crypto/tls"
	"sync"
	"time"
)

// keyPair serves the certificate that is in the files now, since a cluster renews it in place.
type keyPair struct {
	certFile, keyFile string

	mu     sync.Mutex
	loaded time.Time
	pair   tls.Certificate
}

// Serve returns a server's configuration.
func Serve(certFile, keyFile string) (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, err
	}
	k := &keyPair{certFile: certFile, keyFile: keyFile, pair: pair, loaded: time.Now()}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: k.get}, nil
}

// get reads the files again at most once a second.
func (k *keyPair) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.loaded) > time.Second {
		k.loaded = time.Now()
		// The former pair stays after an error, since only one of the two files may have been renewed so far.
		if pair, err := tls.LoadX509KeyPair(k.certFile, k.keyFile); err == nil {
			k.pair = pair
		}
	}
	return new(k.pair), nil
}
