package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/tokens/signin"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// signingIn is one run of `sexton login`.
type signingIn struct {
	*client
	issuer  string
	port    uint16
	timeout time.Duration
}

func loginCommand() *cobra.Command {
	const short = "Sign in to a gateway through its OpenID Connect issuer"
	s := &signingIn{}
	cmd := &cobra.Command{
		Use: "login", Short: short, Args: cobra.NoArgs,
		Long: short + ".\n\n" +
			"It prints an address to open in a browser on this machine, and stores the token in your configuration folder.\n" +
			"Commands for the same --server then use and renew that token, unless they are given another.",
		Example: "  sexton login --server https://sexton.example.com",
	}
	flags := cmd.Flags()
	flags.StringVar(&s.issuer, "issuer", "", "the issuer's URL, if the gateway has several")
	flags.Uint16Var(&s.port, "redirect-port", 0, "the port on 127.0.0.1 to which the browser returns (default: any free one)")
	DurationVar(flags, &s.timeout, "timeout", "5m", "how long to wait for the browser")
	return serverCommand(cmd, func(ctx context.Context, c *client) error {
		s.client = c
		return s.run(ctx)
	})
}

func logoutCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "logout", Short: "Remove the token that `sexton login` stored for a gateway", Args: cobra.NoArgs}
	return serverCommand(cmd, func(ctx context.Context, c *client) error {
		if !c.hasLogin() {
			c.line("You are not signed in to %s.", c.server)
			return nil
		}
		if err := c.withLogin(ctx, os.Remove); err != nil {
			return err
		}
		c.line("Signed out of %s.", c.server)
		return nil
	})
}

// serverCommand is clientCommand for a command that takes no token.
func serverCommand(cmd *cobra.Command, run func(context.Context, *client) error) *cobra.Command {
	c := &client{}
	c.serverVars(cmd.Flags(), defaultServer, "the gateway's URL")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := c.openServer(); err != nil {
			return err
		}
		c.printer = newPrinter(cmd, "")
		return errors.Join(c.explain(run(cmd.Context(), c)), c.flush())
	}
	return cmd
}

func (s *signingIn) run(ctx context.Context) error {
	if err := s.chooseIssuer(ctx); err != nil {
		return err
	}
	session, err := s.signIn(ctx)
	if err != nil {
		return err
	}
	if err := s.withLogin(ctx, func(path string) error { return s.writeLogin(path, s.issuer, session) }); err != nil {
		return fmt.Errorf("cannot store the token: %w", err)
	}
	s.useLogin()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	me, err := s.api.Whoami(ctx, &pb.WhoamiRequest{})
	if err != nil {
		return err
	}
	s.line("Signed in to %s as %s, with the scope %s.", s.server, me.GetName(), me.GetScope())
	if os.Getenv("SEXTON_TOKEN") != "" || os.Getenv("SEXTON_TOKEN_FILE") != "" {
		s.warn("SEXTON_TOKEN or SEXTON_TOKEN_FILE is set, and commands use that until you unset it")
	}
	return nil
}

func (s *signingIn) chooseIssuer(ctx context.Context) error {
	list, err := callSignIn[signin.Issuers](ctx, s.client, signin.IssuersRoute, nil)
	s.issuer = strings.TrimSuffix(s.issuer, "/")
	switch {
	case err != nil:
		return err
	case len(list.Issuers) == 0:
		return fmt.Errorf("%s has no issuer with a clientId in its tokens file, so nobody can sign in", s.server)
	case s.issuer == "" && len(list.Issuers) == 1:
		s.issuer = list.Issuers[0]
	case !slices.Contains(list.Issuers, s.issuer):
		return Usagef("--issuer must be one of %s", strings.Join(list.Issuers, ", "))
	}
	return nil
}

// signIn sends the person to the issuer, and exchanges the code with which their browser returns.
func (s *signingIn) signIn(ctx context.Context) (session signin.Session, _ error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", s.port))
	if err != nil {
		return session, err
	}
	defer func() { _ = listener.Close() }()
	request := &signin.Request{Issuer: s.issuer, RedirectURI: "http://" + listener.Addr().String() + "/"}
	attempt, err := callSignIn[signin.Attempt](ctx, s.client, signin.StartRoute, request)
	if err != nil {
		return session, err
	}
	s.line("Open this address in a browser on this machine:")
	s.line("%s", attempt.URL)
	returned, err := s.awaitBrowser(ctx, listener, attempt.State)
	switch {
	case err != nil:
		return session, err
	case returned.Has("iss") && strings.TrimSuffix(returned.Get("iss"), "/") != s.issuer:
		return session, errors.New("the browser came back from another issuer")
	case returned.Get("code") == "":
		return session, fmt.Errorf("the issuer refused: %.40s %.300s", returned.Get("error"), returned.Get("error_description"))
	}
	request.Code, request.Verifier, request.Nonce = returned.Get("code"), attempt.Verifier, attempt.Nonce
	return callSignIn[signin.Session](ctx, s.client, signin.FinishRoute, request)
}

// awaitBrowser returns the query of the first request that has the state. Any page may send others.
func (s *signingIn) awaitBrowser(ctx context.Context, listener net.Listener, state string) (url.Values, error) {
	returned := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: callTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.Error(w, "This is not the sign-in that Sexton waits for.", http.StatusBadRequest)
			return
		}
		const text = "You can close this tab. The terminal says whether you are signed in."
		// With its length, the page is whole before the server closes.
		w.Header().Set("Content-Length", fmt.Sprint(len(text)))
		_, _ = fmt.Fprint(w, text) // The code counts even if the browser has gone.
		_ = http.NewResponseController(w).Flush()
		select {
		case returned <- r.URL.Query():
		default:
		}
	})}
	go func() { _ = server.Serve(listener) }() // It ends with an error when it is closed.
	defer func() { _ = server.Close() }()
	select {
	case query := <-returned:
		return query, nil
	case <-time.After(s.timeout):
		return nil, fmt.Errorf("no browser came back within %s", s.timeout)
	case <-ctx.Done():
		return nil, errors.New("interrupted")
	}
}
