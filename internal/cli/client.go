package cli

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/util/cert"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/version"
	"github.com/sexton-dev/sexton/proto/sexton/v1/sextonv1connect"
)

const defaultServer = "http://127.0.0.1:7398"

// callTimeout bounds a command that does not wait or follow.
const callTimeout = 30 * time.Second

// maxAnswer bounds an answer that is read whole.
const maxAnswer = 1 << 20

// badToken is what the gateway says of a token that it does not know.
const badToken = "the token is missing or wrong"

// client holds the flags of every command that talks to the gateway.
type client struct {
	server, token, cluster string
	tokenFile, audience    string
	caFile                 string
	output                 format

	http   *http.Client
	bearer tokenSource
	api    api
	*printer
}

// api has the methods of the gateway's services.
type api struct {
	sextonv1connect.SextonServiceClient
	sextonv1connect.OperatorServiceClient
	sextonv1connect.ReadinessServiceClient
}

// clientCommand gives a command the client flags, and runs it with errors put in a user's terms.
func clientCommand(cmd *cobra.Command, run func(ctx context.Context, c *client, args []string) error) *cobra.Command {
	c := &client{}
	flags := cmd.Flags()
	c.gatewayVars(flags, defaultServer, "the gateway's URL")
	flags.StringVar(&c.cluster, "cluster", "", "only this cluster")
	outputVar(flags, &c.output)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := c.open(); err != nil {
			return err
		}
		c.printer = newPrinter(cmd, c.output)
		return errors.Join(c.explain(run(cmd.Context(), c, args)), c.flush())
	}
	return cmd
}

// gatewayVars defines the flags that say how to reach the gateway.
func (c *client) gatewayVars(flags *pflag.FlagSet, server, usage string) {
	c.serverVars(flags, server, usage)
	SecretVar(flags, &c.token, "token", "the API token; prefer SEXTON_TOKEN, which other users cannot see")
	flags.Func("token-file", "a `file` with the token, which is read for each call; it goes before --token", func(path string) error {
		if path == "" { // An unset shell variable must not make the caller somebody else.
			return errors.New("it must not be empty")
		}
		c.tokenFile = path
		return nil
	})
	flags.Lookup("token-file").Annotations = map[string][]string{yieldsTo: {"token"}}
	flags.StringVar(&c.audience, "audience", "sexton", "the audience of the token that is fetched in GitHub Actions, if none is given")
}

// serverVars is gatewayVars without the flags for a token.
func (c *client) serverVars(flags *pflag.FlagSet, server, usage string) {
	flags.StringVar(&c.server, "server", server, usage)
	flags.StringVar(&c.caFile, "server-ca", "", "a file of the CA certificates to trust for the gateway (default: the system's)")
}

// open checks the flags of gatewayVars, and makes the API's client. It contacts nothing.
func (c *client) open() error {
	if err := c.openServer(); err != nil {
		return err
	}
	return c.chooseToken()
}

// openServer is open for the flags of serverVars.
func (c *client) openServer() error {
	if !strings.Contains(c.server, "://") {
		c.server = "http://" + c.server
	}
	server, err := url.Parse(c.server)
	if err != nil || !isGatewayURL(server) {
		return Usagef("--server must be a URL such as http://127.0.0.1:7398")
	}
	if c.http, err = httpClient(c.caFile); err != nil {
		return err
	}
	c.server = strings.TrimRight(c.server, "/")
	c.api = api{
		sextonv1connect.NewSextonServiceClient(c, c.server),
		sextonv1connect.NewOperatorServiceClient(c, c.server),
		sextonv1connect.NewReadinessServiceClient(c, c.server),
	}
	return nil
}

// isGatewayURL refuses a URL with credentials in it, since error messages quote the URL.
func isGatewayURL(address *url.URL) bool {
	isHTTP := address.Scheme == "http" || address.Scheme == "https"
	return isHTTP && address.Host != "" && address.User == nil
}

// httpClient returns a client that trusts the certificates in a file or, without one, the system's.
func httpClient(caFile string) (*http.Client, error) {
	if caFile == "" {
		return http.DefaultClient, nil
	}
	roots, err := cert.NewPool(caFile)
	if err != nil {
		return nil, Usagef("--server-ca: %w", err)
	}
	return &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}}}, nil
}

// withoutRedirects returns a client for what only the server that is asked may see.
func withoutRedirects(client *http.Client) *http.Client {
	return &http.Client{
		Transport:     client.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Do implements connect.HTTPClient.
func (c *client) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("User-Agent", "sexton/"+version.String())
	token, err := c.bearer(request.Context())
	if err != nil {
		return nil, err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if refusal := refusalIn(response); refusal != nil {
		return nil, refusal
	}
	return response, nil
}

// refusalIn returns the error of a gateway that has refused a request before any method saw it, and closes that response.
// Connect would keep only its status. Any other response is left as it was.
func refusalIn(response *http.Response) error {
	code, isRefusal := map[int]connect.Code{
		http.StatusUnauthorized:       connect.CodeUnauthenticated,
		http.StatusForbidden:          connect.CodePermissionDenied,
		http.StatusServiceUnavailable: connect.CodeUnavailable,
	}[response.StatusCode]
	if !isRefusal {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer)) // What is cut short is no JSON, and its status is enough.
	_ = response.Body.Close()
	var problem pushes.Problem
	if json.Unmarshal(body, &problem) == nil && problem.Error != "" {
		return connect.NewWireError(code, errors.New(problem.Error))
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

// explain puts the error of a call in a user's terms.
func (c *client) explain(err error) error {
	if transport, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach Sexton at %s: %w", c.server, transport.Err)
	}
	failure, ok := errors.AsType[*connect.Error](err)
	switch {
	case !ok:
		return err
	case failure.Code() == connect.CodeUnauthenticated:
		return explainToken(failure)
	case failure.Code() == connect.CodeUnavailable && !connect.IsWireError(failure):
		return fmt.Errorf("cannot reach Sexton at %s: %s", c.server, failure.Message())
	case failure.Code() == connect.CodeUnimplemented:
		return fmt.Errorf("%s does not serve this API; is it Sexton's gateway, and as new as this program?", c.server)
	case failure.Code() == connect.CodeInvalidArgument:
		return Usagef("%s", failure.Message())
	default:
		return errors.New(failure.Message())
	}
}

// explainToken keeps a refusal that has a cause of its own, and otherwise says where a token can come from.
func explainToken(failure *connect.Error) error {
	switch {
	case connect.IsWireError(failure) && failure.Message() != "" && failure.Message() != badToken:
		return errors.New(failure.Message())
	case os.Getenv("GITHUB_ACTIONS") != "":
		return errors.New(badToken + "; set SEXTON_TOKEN, or leave that out and give the job the permission id-token: write")
	default:
		return errors.New(badToken + "; set SEXTON_TOKEN, pass --token-file, or run `sexton login`")
	}
}

// each calls visit with every message of a streamed answer. It takes both results of the call that opened the stream.
func each[T any](stream *connect.ServerStreamForClient[T], err error, visit func(*T)) error {
	if err != nil {
		return err
	}
	begun := false
	for stream.Receive() {
		begun = true
		visit(stream.Msg())
	}
	code := connect.CodeOf(stream.Err())
	gaveUp := code == connect.CodeCanceled || code == connect.CodeDeadlineExceeded
	connectionFailed := stream.Err() != nil && !connect.IsWireError(stream.Err()) && !gaveUp
	if begun && code == connect.CodeUnauthenticated {
		return errors.Join(errors.New("the token has expired, or has been changed or taken away"), stream.Close())
	}
	if begun && connectionFailed {
		_ = stream.Close() // The stream has broken already, and that is the error to report.
		return fmt.Errorf("the answer broke off (%s): the connection was lost, or the gateway dropped this client for not reading",
			stream.Err().Error())
	}
	return errors.Join(stream.Err(), stream.Close())
}
