package pushes

// The routes that take pushes, and the CloudEvent type of a push.
const (
	ImagesRoute = "/v1/images"
	EventsRoute = "/v1/events"
	// WebhooksRoute is followed by the sender.
	WebhooksRoute = "/v1/webhooks/"
	EventType     = "dev.sexton.image.pushed.v1"
)

// Request is the body of POST /v1/images, and the data of a push's CloudEvent.
type Request struct {
	Image    string   `json:"image"`
	Digest   string   `json:"digest,omitempty"`
	ID       string   `json:"id,omitempty"`
	Time     string   `json:"time,omitempty"`
	Clusters []string `json:"clusters,omitempty"`
	Force    bool     `json:"force,omitempty"`
	Local    bool     `json:"local,omitempty"`
}

// Response is the body of a 200.
type Response struct {
	Accepted []Accepted `json:"accepted"`
	// ValidationResponse answers Event Grid's handshake.
	ValidationResponse string `json:"validationResponse,omitempty"`
}

// Accepted says which push stands for a delivery.
type Accepted struct {
	ID     string `json:"id"`
	Image  string `json:"image"`
	Digest string `json:"digest"`
	// Repeat is set if the push was known already, and Late if the delivery was ignored for its date.
	Repeat bool `json:"repeat,omitempty"`
	Late   bool `json:"late,omitempty"`
}

// Problem is the body of any other answer.
type Problem struct {
	Error string `json:"error"`
	// Field is set in a 400.
	Field string `json:"field,omitempty"`
}
