package console

import (
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// unconnected answers 503 to every API call that gets as far as the cluster.
func unconnected(config Config) *Console {
	config.Connect = func() (*rocketmq.Client, error) { return nil, rocketmq.ErrClosed }
	return New(config)
}

func TestChangesComeOnlyFromTheConsolesOwnPage(t *testing.T) {
	t.Parallel()
	c, readOnly := unconnected(Config{}), unconnected(Config{ReadOnly: true})
	for _, path := range []string{"topic/create", "topic/resize", "topic/send", "group/reset", "dead-letters/redrive"} {
		status := func(c *Console, alter func(*http.Request)) int {
			r := request("/api/"+path, "{}")
			alter(r)
			return serve(c, r).Code
		}
		assert.Equal(t, 503, status(c, func(*http.Request) {}), path)
		assert.Equal(t, 403, status(readOnly, func(*http.Request) {}), path)
		assert.Equal(t, 405, status(c, func(r *http.Request) { r.Method = http.MethodGet }), path)
		assert.Equal(t, 415, status(c, func(r *http.Request) { r.Header.Set("Content-Type", "text/plain") }), path)
		assert.Equal(t, 403, status(c, func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") }), path)
		assert.Equal(t, 403, status(c, func(r *http.Request) { r.Host = "rebound.example:9880" }), path)
		assert.Equal(t, 403, status(c, func(r *http.Request) {
			r.Header.Del("Sec-Fetch-Site")
			r.Header.Set("Origin", "http://localhost:3000")
		}), path)
	}
}

func TestWithoutAPasswordOnlyLoopbackNamesAreServed(t *testing.T) {
	t.Parallel()
	for host, want := range map[string]int{
		"localhost": 200, "LOCALHOST:1": 200, "127.0.0.1:9880": 200, "[::1]:9880": 200, "[::1]": 200,
		"localhost.example": 403, "127.0.0.1.example:9880": 403, "192.0.2.1": 403, "": 403,
	} {
		r := request("/api/about", "")
		r.Host = host
		assert.Equal(t, want, serve(unconnected(Config{}), r).Code, host)
	}
}

func TestOtherSitesMayLinkButNotRead(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]int{"/": 200, "/api/findings": 403} {
		r := request(path, "")
		r.Header.Set("Sec-Fetch-Site", "cross-site")
		assert.Equal(t, want, serve(unconnected(Config{}), r).Code, path)
	}
}

func TestThePasswordGuardsAllButHealthAndCannotBeGuessedQuickly(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := unconnected(Config{Password: "open sesame", Monitoring: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})})
		status := func(path, from, password string) int {
			r := request(path, "")
			if r.Host, r.RemoteAddr = "mq.example", from; password != "" {
				r.SetBasicAuth("", password)
			}
			return serve(c, r).Code
		}
		assert.Equal(t, 200, status("/healthz", "a:1", ""))
		for _, path := range []string{"/", "/main.js", "/api/about", "/metrics"} {
			assert.Equal(t, 401, status(path, "a:1", ""), path)
			assert.Equal(t, 200, status(path, "a:1", "open sesame"), path)
		}
		for range guessBurst {
			assert.Equal(t, 401, status("/", "a:1", "guess"))
		}
		assert.Equal(t, 429, status("/", "a:2", "open sesame"))
		assert.Equal(t, 200, status("/", "b:1", "open sesame"))
		time.Sleep(guessInterval)
		assert.Equal(t, 200, status("/", "a:1", "open sesame"))
	})
}

func TestStartRefusesWeakSettings(t *testing.T) {
	t.Parallel()
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", ""} {
		_, err := Start(address, Config{})
		assert.ErrorIs(t, err, ErrNeedsPassword, address)
	}
	_, err := Start("127.0.0.1:0", Config{Password: "short"})
	assert.ErrorContains(t, err, "at least 8")
}

func TestAConnectionBeyondTheLimitWaitsForAPlace(t *testing.T) {
	t.Parallel()
	server, err := Start("127.0.0.1:0", Config{})
	require.NoError(t, err)
	defer server.Close(t.Context())
	var conns []net.Conn
	for range maxConnections + 1 {
		conn, err := net.Dial("tcp", server.addr.String())
		require.NoError(t, err)
		defer conn.Close()
		conns = append(conns, conn)
	}
	last := conns[maxConnections]
	_, err = io.WriteString(last, "GET / HTTP/1.0\r\nHost: localhost\r\n\r\n")
	require.NoError(t, err)
	answerWithin := func(d time.Duration) error {
		require.NoError(t, last.SetReadDeadline(time.Now().Add(d)))
		_, err := last.Read(make([]byte, 1))
		return err
	}
	require.ErrorIs(t, answerWithin(100*time.Millisecond), os.ErrDeadlineExceeded)
	require.NoError(t, conns[0].Close())
	require.NoError(t, answerWithin(time.Minute))
}

func TestFilesAreSelfContainedAndParseNoHTML(t *testing.T) {
	t.Parallel()
	require.NoError(t, fs.WalkDir(web, "web", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		w := serve(unconnected(Config{}), request(strings.TrimPrefix(name, "web"), ""))
		assert.Regexp(t, "^(text|image)/", w.Header().Get("Content-Type"), name)
		assert.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'", name)
		assert.NotRegexp(t, `https?://|innerHTML|insertAdjacentHTML`, strings.ReplaceAll(w.Body.String(), "http://www.w3.org/2000/svg", ""), name)
		return nil
	}))
}
