package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"reflect"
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
// During an outage it has the error and the last data known.
type answer[T any] struct {
	Data     T         `json:"data"`
	Problems []problem `json:"problems,omitempty"`
	Error    string    `json:"error,omitempty"`
	// KnownAt is when Data was true, if it is old.
	KnownAt time.Time `json:"knownAt,omitzero"`
}

// problem is a server whose part an answer lacks.
type problem struct {
	Broker  string `json:"broker"`
	Address string `json:"address"`
	Error   string `json:"error"`
	// MissingSince is set for a broker that has left the NameServer.
	MissingSince time.Time `json:"missingSince,omitzero"`
	// MoreMatches is true if the broker answered, and has more than a search returns.
	MoreMatches bool `json:"moreMatches,omitempty"`
}

func problemsOf(err error) (problems []problem) {
	for _, f := range failuresOf(err) {
		problems = append(problems, problem{f.Broker, f.Address, explain(f.Err), f.MissingSince, errors.Is(f.Err, admin.ErrMoreMatches)})
	}
	return problems
}

// conflict refuses a change because the cluster is no longer as the visitor saw it.
type conflict struct{ error }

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

type showFunc[T any] = func(*session, context.Context, url.Values) (T, error)

// view serves something that changes nothing. What some servers gave is shown even if others failed,
// and if none answers, what they last gave.
func view[T any](c *Console, path string, show showFunc[T]) endpoint {
	return endpoint{http.MethodGet, path, c.call(func(s *session, ctx context.Context, w http.ResponseWriter, r *http.Request) error {
		request := path + "?" + r.URL.Query().Encode()
		data, err := show(s, ctx, r.URL.Query())
		if s.isOutage(ctx, err) {
			outage, status := answer[json.RawMessage]{Problems: problemsOf(err), Error: explain(err)}, http.StatusBadGateway
			if last, known := c.known.get(request); known {
				outage.Data, outage.KnownAt, status = last.data, last.at, http.StatusOK
			}
			writeJSON(w, status, outage)
			return nil
		}
		if isFatal(err) {
			return err
		}
		text, encodingErr := json.Marshal(data)
		if encodingErr != nil {
			return encodingErr
		}
		if err == nil {
			c.known.put(request, text)
		}
		writeJSON(w, http.StatusOK, answer[json.RawMessage]{Data: text, Problems: problemsOf(err)})
		return nil
	}), nil, reflect.TypeFor[T]()}
}

// liveView is view for what a change is decided by, and so must be neither old nor partial.
func liveView[T any](c *Console, path string, show showFunc[T]) endpoint {
	return endpoint{http.MethodGet, path, c.call(func(s *session, ctx context.Context, w http.ResponseWriter, r *http.Request) error {
		data, err := show(s, ctx, r.URL.Query())
		if err == nil {
			writeJSON(w, http.StatusOK, answer[T]{Data: data})
		}
		return err
	}), nil, reflect.TypeFor[T]()}
}

// change serves something that alters the cluster. Only a script can send JSON, which stops the forms of other
// sites even in a browser that does not say where a request comes from.
func change[In, Out any](c *Console, path string, apply func(*session, context.Context, In) (Out, error)) endpoint {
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
	return endpoint{http.MethodPost, path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
		case c.config.ReadOnly:
			writeError(w, http.StatusForbidden, errors.New("this console is read-only"))
		case mediaType != "application/json":
			writeError(w, http.StatusUnsupportedMediaType, errors.New("a change must be sent as application/json"))
		default:
			applying(w, r)
		}
	}), reflect.TypeFor[In](), reflect.TypeFor[Out]()}
}

func failuresOf(err error) []admin.Failure {
	if partial := (*admin.PartialError)(nil); errors.As(err, &partial) {
		return partial.Failures
	}
	return nil
}

// isFatal is false for nil and for an error that comes with a partial result.
func isFatal(err error) bool { return err != nil && failuresOf(err) == nil }

// whole makes a partial failure fatal, where there is no partial result to show.
func whole(err error) error {
	if err == nil || isFatal(err) {
		return err
	}
	return errors.New(explain(err))
}

func statusOf(err error) int {
	switch {
	case errors.As(err, new(badRequest)), errors.Is(err, rocketmq.ErrInvalidMessage):
		return http.StatusBadRequest
	case errors.Is(err, admin.ErrNotFound), errors.Is(err, rocketmq.ErrTopicNotFound):
		return http.StatusNotFound
	case errors.Is(err, admin.ErrExists), errors.As(err, new(conflict)):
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
