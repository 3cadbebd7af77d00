package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// sendTimeout is how long notify tries to reach a gateway that may be restarting.
const sendTimeout = 15 * time.Second

// notifier is one run of `sexton notify`.
type notifier struct {
	waiter
	template pushes.Request
	wait     bool
	reason   string
}

func notifyCommand() *cobra.Command {
	n := &notifier{}
	cmd := &cobra.Command{
		Use:   "notify IMAGE...",
		Short: "Announce that images were pushed",
		Long: "Announce that images were pushed.\n\n" +
			"With --wait it exits 0 only if at least one workload matched and all of them are ready on that image.\n" +
			"In GitHub Actions it needs no token, if the job has the permission id-token: write and the gateway a grant for it.\n" +
			"A trace in the TRACEPARENT variable becomes the parent of everything that follows.",
		Example: "  sexton notify registry.example.com/shop/web:dev --digest sha256:… --wait",
		Args:    cobra.MinimumNArgs(1),
	}
	flags := cmd.Flags()
	flags.StringVar(&n.template.Digest, "digest", "", "the digest that was pushed; it may also be written as IMAGE@DIGEST")
	flags.BoolVar(&n.template.Local, "local", false, "the image is already on the nodes, as after kind load")
	flags.BoolVar(&n.template.Force, "force", false, "count as a new push even if the tag has this digest already")
	flags.BoolVar(&n.wait, "wait", false, "show each workload's progress, and wait for the verdicts")
	n.waitVars(flags, "with --wait, wait only for the workloads in this namespace; the push is still for all")
	flags.BoolVar(&n.allowNoMatch, "allow-no-match", false, "with --wait, succeed if no workload uses the image")
	reasonVar(flags, &n.reason)
	return clientCommand(cmd, func(ctx context.Context, c *client, images []string) error {
		// An unset variable in a CI script must not turn a checked push into one that restarts everything.
		if flags.Changed("digest") && strings.TrimSpace(n.template.Digest) == "" {
			return Usagef("--digest is empty; leave it out for a push without a digest")
		}
		if flags.Changed("namespace") && !n.wait {
			return Usagef("-n needs --wait: it narrows only the wait, and a push is for every namespace")
		}
		if err := cmp.Or(checkReason(n.reason), n.checkNamespaces()); err != nil {
			return err
		}
		n.client = c
		return n.run(ctx, images)
	})
}

// requestsFor returns the request for each image. It checks them all, so that none is sent if one is malformed.
func (n *notifier) requestsFor(images []string) ([]pushes.Request, error) {
	requests := make([]pushes.Request, len(images))
	for i, image := range images {
		request := n.template
		request.Image = image
		// The id and the time make a retry the same delivery.
		request.ID = ledger.ID(rand.Text())
		request.Time = time.Now().UTC().Format(time.RFC3339Nano)
		if n.cluster != "" {
			request.Clusters = []string{n.cluster}
		}
		if _, err := request.Check(); err != nil {
			return nil, Usagef("%w", err)
		}
		requests[i] = request
	}
	return requests, nil
}

func (n *notifier) run(ctx context.Context, images []string) error {
	requests, err := n.requestsFor(images)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, n.timeout)
	defer cancel()
	var followed []*followedImage
	for _, request := range requests {
		push, err := n.send(ctx, request)
		if err != nil {
			return err
		}
		n.object(push)
		switch {
		case push.Late:
			n.line("%s: ignored, because the tag's last push is dated later than this machine's clock", push.Image)
		case push.Repeat:
			n.line("%s: already known, as push %s", push.Image, push.ID)
		default:
			n.line("%s: accepted as push %s", push.Image, push.ID)
		}
		n.record(ctx, push)
		followed = append(followed, n.follow(push))
	}
	if !n.wait {
		n.warnOfUnknownCluster(ctx)
		return nil
	}
	return n.await(ctx, followed)
}

// follow returns the wait for a push that the gateway has taken.
func (n *notifier) follow(push pushes.Accepted) *followedImage {
	request := &pb.ProgressRequest{Image: push.Image, PushId: push.ID, Cluster: n.cluster, OnlyNamespaces: n.namespaces}
	return &followedImage{
		name: push.Image, isLate: push.Late,
		ask: func(ctx context.Context) (*pb.ProgressResponse, error) { return n.api.Progress(ctx, request) },
	}
}

// record puts the reason for a push into the ledger. A failure is no error, since the push has been taken.
func (n *notifier) record(ctx context.Context, push pushes.Accepted) {
	if n.reason == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	request := &pb.RecordPushRequest{Image: push.Image, PushId: push.ID, Cluster: n.cluster, Reason: n.reason}
	if _, err := n.api.RecordPush(ctx, request); err != nil {
		n.warn("who announced push %s, and why, is not in the ledger: %v", push.ID, n.explain(err))
	}
}

// warnOfUnknownCluster warns if --cluster names none that Sexton knows. That is no error, since the cluster's watcher may
// have yet to start.
func (n *notifier) warnOfUnknownCluster(ctx context.Context) {
	if n.cluster == "" {
		return
	}
	if _, err := n.api.Status(ctx, &pb.StatusRequest{Cluster: n.cluster}); connect.CodeOf(err) == connect.CodeNotFound {
		n.warn("%v", n.explain(err))
	}
}

// send posts a push, and tries again for a while if the gateway cannot be reached or asks for that.
func (n *notifier) send(ctx context.Context, request pushes.Request) (pushes.Accepted, error) {
	began := time.Now()
	for tries := 1; ; tries++ {
		push, retry, err := n.post(ctx, request)
		if !retry || time.Since(began) > sendTimeout {
			return push, err
		}
		if tries == 1 {
			fmt.Fprintf(os.Stderr, "%s; trying again for up to %s\n", printable(n.explain(err).Error()), min(sendTimeout, n.timeout))
		}
		if !backoff.Sleep(ctx, backoff.Delay(tries, 200*time.Millisecond, 2*time.Second)) {
			return push, err
		}
	}
}

func (n *notifier) post(ctx context.Context, push pushes.Request) (accepted pushes.Accepted, retry bool, err error) {
	body, err := json.Marshal(push)
	if err != nil {
		return accepted, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.server+pushes.ImagesRoute, bytes.NewReader(body))
	if err != nil {
		return accepted, false, err
	}
	request.Header.Set("Content-Type", "application/json")
	// The date tells the gateway how far off this machine's clock is.
	request.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	if parent := os.Getenv("TRACEPARENT"); parent != "" {
		request.Header.Set("Traceparent", parent)
		request.Header.Set("Tracestate", os.Getenv("TRACESTATE"))
	}
	response, err := n.Do(request)
	if err != nil {
		code := connect.CodeOf(err)
		return accepted, code != connect.CodeUnauthenticated && code != connect.CodePermissionDenied, err
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		pushes.Response
		pushes.Problem
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&answer) // For a proxy's error page, the status is enough.
	switch status := response.StatusCode; {
	case status == http.StatusOK && len(answer.Accepted) == 1:
		return answer.Accepted[0], false, nil
	case status == http.StatusBadRequest && answer.Field != "":
		return accepted, false, Usagef("%s", answer.Error)
	case status == http.StatusUnauthorized:
		return accepted, false, connect.NewError(connect.CodeUnauthenticated, errors.New(badToken))
	default:
		retry = status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
		problem := cmp.Or(answer.Error, n.server+" answered "+response.Status+", which is not how Sexton's gateway takes a push")
		return accepted, retry, errors.New(problem)
	}
}
