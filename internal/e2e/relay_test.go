package e2e_test

import (
	"io"
	"net"
)

// relay forwards connections to a bus, and returns the URL to give a service. pass sees each piece that the service
// sends. It may hold the piece up, and cuts the connection if it returns false.
func (s *scene) relay(nats string, pass func(sent []byte) bool) (url string) {
	s.Helper()
	listener, err := new(net.ListenConfig).Listen(s.Context(), "tcp", "127.0.0.1:0")
	s.must(err)
	s.Cleanup(func() { _ = listener.Close() })
	go func() {
		for service, err := listener.Accept(); err == nil; service, err = listener.Accept() {
			go s.forward(service, nats, pass)
		}
	}()
	return "nats://" + listener.Addr().String()
}

func (s *scene) forward(service net.Conn, nats string, pass func([]byte) bool) {
	defer func() { _ = service.Close() }()
	bus, err := new(net.Dialer).DialContext(s.Context(), "tcp", nats)
	if err != nil {
		return
	}
	defer func() { _ = bus.Close() }()
	go func() { _, _ = io.Copy(service, bus) }()
	piece := make([]byte, 16<<10)
	for {
		n, err := service.Read(piece)
		if err != nil || !pass(piece[:n]) {
			return
		}
		if _, err := bus.Write(piece[:n]); err != nil {
			return
		}
	}
}
