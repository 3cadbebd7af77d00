package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Notification is one request to a Receiver, with the names that users rely on.
type Notification struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	Data struct {
		Summary string  `json:"summary"`
		Count   int     `json:"count"`
		Entries []Entry `json:"entries"`
		Link    string  `json:"link"`
	} `json:"data"`

	// Channel is the request's path without its slash, and Status the answer that it got.
	Channel string    `json:"-"`
	Status  int       `json:"-"`
	Body    string    `json:"-"`
	Arrived time.Time `json:"-"`
}

// DeadChannel is the path at which a Receiver is always down.
const DeadChannel = "dead"

// Receiver is the server behind channels with the URL Receiver.URL/NAME.
type Receiver struct {
	*httptest.Server
	// Down has it answer 503.
	Down atomic.Bool

	mu  sync.Mutex
	got []Notification
}

// StartReceiver starts a receiver on a free port of a local address.
func StartReceiver(host string) (*Receiver, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0")) //nolint:noctx // an address needs no look-up
	if err != nil {
		return nil, err
	}
	r := &Receiver{}
	r.Server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(r.receive), ReadTimeout: Patience}}
	r.Start()
	return r, nil
}

func (r *Receiver) receive(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil { // The sender was killed.
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	n := Notification{Channel: strings.TrimPrefix(request.URL.Path, "/"), Status: http.StatusOK, Body: string(body), Arrived: time.Now()}
	switch {
	case json.Unmarshal(body, &n) != nil:
		n.Status = http.StatusBadRequest
	case r.Down.Load() || n.Channel == DeadChannel:
		n.Status = http.StatusServiceUnavailable
	}
	r.mu.Lock()
	r.got = append(r.got, n)
	r.mu.Unlock()
	w.WriteHeader(n.Status)
}

// All returns the requests so far, the refused ones too.
func (r *Receiver) All() []Notification {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.got)
}

// Find returns the first notification that a channel has taken of an entry with this reason, about an object of this name.
func (r *Receiver) Find(channel, reason, name string) (Notification, error) {
	all := r.All()
	isSought := func(entry Entry) bool { return entry.Reason == reason && entry.Target.Name == name }
	for _, n := range all {
		if n.Channel == channel && n.Status == http.StatusOK && slices.ContainsFunc(n.Data.Entries, isSought) {
			return n, nil
		}
	}
	return Notification{}, fmt.Errorf("none of %d notifications tells the channel %s of %s for %s", len(all), channel, reason, name)
}
