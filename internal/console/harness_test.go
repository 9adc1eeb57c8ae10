package console

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// consoleFor returns a console whose clients have these options.
func consoleFor(t *testing.T, config Config, options ...rocketmq.Option) *Console {
	quiet := logrus.New()
	quiet.SetOutput(io.Discard)
	config.Connect = func() (*rocketmq.Client, error) {
		return rocketmq.NewClient(config.NameServer, append(options, rocketmq.WithLogger(quiet))...)
	}
	c := New(config)
	t.Cleanup(func() { assert.NoError(t, c.Close(context.Background())) })
	return c
}

// request is what the console's own page would send. With a body it is a POST.
func request(path, body string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "http://localhost:9880"+path, strings.NewReader(body))
	r.Header.Set("Sec-Fetch-Site", "same-origin")
	if body != "" {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", "application/json")
	}
	return r
}

func serve(c *Console, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	c.ServeHTTP(w, r)
	return w
}

// ask makes an API call that must succeed.
func ask[T any](t *testing.T, c *Console, path, body string) (a answer[T]) {
	t.Helper()
	w := serve(c, request("/api/"+path, body))
	require.Equal(t, http.StatusOK, w.Code, w.Body.String())
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &a))
	return a
}

func jsonOf[T any](t *testing.T, value T) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}
