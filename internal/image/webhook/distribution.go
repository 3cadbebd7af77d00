package webhook

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// notification is an event of CNCF distribution, which GitLab's registry and Azure's send too.
type notification struct {
	ID, Timestamp, Action string
	Target                struct{ Repository, Tag, Digest, URL string }
	Request               struct{ Host string }
}

// events checks the action, since pulls and deletes have a tag too.
func (n notification) events() []event {
	isLayer := n.Action == "mount" || strings.Contains(n.Target.URL, "/blobs/sha") && n.Target.Tag == ""
	if n.Action == "pull" || isLayer {
		return []event{{routine: true}}
	}
	if n.Action != "push" {
		return ignore("the event's action is %.60q", n.Action)
	}
	host := n.Request.Host
	if !isHost(host) { // A proxy may have put its upstream's name there, while the URL has the registry's public one.
		host = hostOf(n.Target.URL)
	}
	return []event{{
		host: host, repository: n.Target.Repository, tag: n.Target.Tag, digest: n.Target.Digest,
		id: n.ID, dated: timeOf(n.Timestamp),
	}}
}

func distribution(r Request) (events []event, err error) {
	body, err := parse[struct{ Events []notification }](r.Body)
	for _, n := range body.Events {
		events = append(events, n.events()...)
	}
	return events, err
}

func azure(r Request) ([]event, error) {
	body, err := parse[notification](r.Body)
	body.Action = cmp.Or(body.Action, "push") // Keel does not demand the action, so scripts may leave it out.
	return body.events(), err
}

// EventGrid is the one sender that needs a handshake before it sends events.
const EventGrid = "eventgrid"

// gridEvent has an EventType in Event Grid's own schema, and a Type as a CloudEvent.
type gridEvent struct {
	ID, Type, EventType string
	Data                struct {
		notification
		ValidationCode string
	}
}

func gridEvents(body []byte) ([]gridEvent, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		body = slices.Concat([]byte("["), body, []byte("]"))
	}
	return parse[[]gridEvent](body)
}

func eventGrid(r Request) (events []event, err error) {
	batch, err := gridEvents(r.Body)
	for _, e := range batch {
		if eventType := cmp.Or(e.EventType, e.Type); !strings.HasSuffix(eventType, "ImagePushed") {
			events = append(events, ignore("the event's type is %.60q", eventType)...)
			continue
		}
		e.Data.ID = cmp.Or(e.ID, e.Data.ID)
		e.Data.Action = "push"
		events = append(events, e.Data.events()...)
	}
	return events, err
}

// ValidationCode returns what Event Grid wants to hear back before it sends events, or "".
func ValidationCode(r Request) string {
	if r.Sender != EventGrid {
		return ""
	}
	batch, _ := gridEvents(r.Body) // Decode reports a malformed body.
	for _, e := range batch {
		if e.EventType == "Microsoft.EventGrid.SubscriptionValidationEvent" {
			return e.Data.ValidationCode
		}
	}
	return ""
}
