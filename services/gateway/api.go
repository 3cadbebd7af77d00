package gateway

import (
	"context"
	"errors"
	"fmt"

	"connectrpc.com/connect"
)

// api implements the methods of the gateway's API. Most read the streams themselves, so they work while no planner does.
type api struct {
	*Gateway
}

// busErrors marks every error that a method has not classified as Unavailable, since it comes from the bus.
type busErrors struct{}

func unavailable(err error) error {
	if err == nil || isClassified(err) {
		return err
	}
	return connect.NewError(connect.CodeUnavailable, err)
}

// isClassified reports whether an error already has one of the API's codes.
func isClassified(err error) bool {
	_, classified := errors.AsType[*connect.Error](err)
	return classified
}

func (busErrors) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		response, err := next(ctx, request)
		return response, unavailable(err)
	}
}

func (busErrors) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return unavailable(next(ctx, conn))
	}
}

func (busErrors) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

func invalid(format string, args ...any) error {
	return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf(format, args...))
}

func refused(format string, args ...any) error {
	return connect.NewError(connect.CodeFailedPrecondition, fmt.Errorf(format, args...))
}

func notFound(format string, args ...any) error {
	return connect.NewError(connect.CodeNotFound, fmt.Errorf(format, args...))
}
