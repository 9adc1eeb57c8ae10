package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
)

const (
	maxCalls       = 64
	callTimeout    = 30 * time.Second
	maxRequestBody = 1 << 20
)

// answer is the body of every API response: data, perhaps with the servers that are missing from it, or an error.
type answer[T any] struct {
	Data     T         `json:"data"`
	Problems []problem `json:"problems,omitempty"`
	Error    string    `json:"error,omitempty"`
}

type problem struct {
	Broker  string `json:"broker"`
	Address string `json:"address"`
	Error   string `json:"error"`
}

// badRequest is an error in what the visitor asked for.
type badRequest struct{ error }

func badRequestf(format string, args ...any) error { return badRequest{fmt.Errorf(format, args...)} }

// call gives work a session and a deadline, and reports its error.
func (c *Console) call(work func(*session, context.Context, http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case c.calls <- struct{}{}:
			defer func() { <-c.calls }()
		default:
			writeError(w, http.StatusServiceUnavailable, fmt.Errorf("the console is busy with %d other requests", maxCalls))
			return
		}
		s, err := c.sessions.acquire()
		if err != nil {
			writeError(w, http.StatusServiceUnavailable, err)
			return
		}
		defer c.sessions.release()
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		if err := work(s, ctx, w, r); err != nil {
			writeError(w, statusOf(err), err)
		}
	}
}

// view serves something that changes nothing. What some servers gave is shown even if others failed.
func view[T any](c *Console, show func(*session, context.Context, url.Values) (T, error)) http.Handler {
	return c.call(func(s *session, ctx context.Context, w http.ResponseWriter, r *http.Request) error {
		data, err := show(s, ctx, r.URL.Query())
		if isFatal(err) {
			return err
		}
		result := answer[T]{Data: data}
		for _, f := range failuresOf(err) {
			result.Problems = append(result.Problems, problem{f.Broker, f.Address, explain(f.Err)})
		}
		writeJSON(w, http.StatusOK, result)
		return nil
	})
}

// change serves something that alters the cluster. Only a script can send JSON, which stops the forms of other
// sites even in a browser that does not say where a request comes from.
func change[In, Out any](c *Console, apply func(*session, context.Context, In) (Out, error)) http.Handler {
	applying := c.call(func(s *session, ctx context.Context, w http.ResponseWriter, r *http.Request) error {
		var in In
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBody))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&in); errors.As(err, new(*http.MaxBytesError)) {
			return badRequestf("the request is over the limit of %d KiB", maxRequestBody>>10)
		} else if err != nil {
			return badRequestf("the request is malformed: %w", err)
		}
		// Closing the tab must not leave a change half made.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		out, err := apply(s, ctx, in)
		s.forget()
		if err == nil {
			writeJSON(w, http.StatusOK, answer[Out]{Data: out})
		}
		return err
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
		case c.config.ReadOnly:
			writeError(w, http.StatusForbidden, errors.New("this console is read-only"))
		case mediaType != "application/json":
			writeError(w, http.StatusUnsupportedMediaType, errors.New("a change must be sent as application/json"))
		default:
			applying(w, r)
		}
	})
}

func failuresOf(err error) []admin.Failure {
	if partial := (*admin.PartialError)(nil); errors.As(err, &partial) {
		return partial.Failures
	}
	return nil
}

// isFatal is false for nil and for an error that comes with a partial result.
func isFatal(err error) bool { return err != nil && failuresOf(err) == nil }

func statusOf(err error) int {
	switch {
	case errors.As(err, new(badRequest)), errors.Is(err, rocketmq.ErrInvalidMessage):
		return http.StatusBadRequest
	case errors.Is(err, admin.ErrNotFound), errors.Is(err, rocketmq.ErrTopicNotFound):
		return http.StatusNotFound
	case errors.Is(err, admin.ErrExists):
		return http.StatusConflict
	}
	return http.StatusBadGateway
}

func explain(err error) string {
	text := strings.ReplaceAll(err.Error(), "rocketmq: ", "")
	if errors.Is(err, rocketmq.ErrPermissionDenied) {
		text += "; the console needs the keys of an admin account"
	}
	return text
}

func writeError(w http.ResponseWriter, status int, err error) {
	writeJSON(w, status, answer[*struct{}]{Error: explain(err)})
}

func writeJSON[T any](w http.ResponseWriter, status int, body answer[T]) {
	text, err := json.Marshal(body)
	if err != nil { // a server gave a number or a time that JSON cannot hold
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(text) // the visitor may have left
}
