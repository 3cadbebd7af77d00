package bustest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// ReservePort listens on a port that a server is to have once the listener is closed. The port is below the range that the kernel
// hands out, so that no outgoing connection takes it in between.
func ReservePort(t *testing.T) net.Listener {
	t.Helper()
	for range 100 {
		if listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", 5000+rand.IntN(5000))); err == nil {
			return listener
		}
	}
	t.Fatal("no port is free")
	return nil
}
