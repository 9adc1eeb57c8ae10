// Package console is the web console: a JSON API over package admin, and the embedded pages that show it.
// It works only when asked, and lets go of the cluster once nobody has looked for a while.
package console

import (
	"context"
	"embed"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
)

//go:embed web
var web embed.FS

// Config says which cluster a console shows, and to whom.
type Config struct {
	// Connect makes a client, which the console closes when it is idle. Its error is shown on every page.
	Connect func() (*rocketmq.Client, error)
	// NameServer and Namespace are shown, so that two consoles can be told apart.
	NameServer, Namespace string
	// TraceTopic is where messages' traces are read from. The default is the cluster's own.
	TraceTopic string
	// Password, if set, is asked of every visitor. Without one, only requests addressed to loopback are served.
	Password string
	// ReadOnly refuses every change.
	ReadOnly bool
	// WriteLayout writes the file of topics and groups that visitors can download.
	WriteLayout func(io.Writer, admin.Layout) error
	// Monitoring, if set, serves /metrics and /healthz. The latter needs no password.
	Monitoring http.Handler
}

// Console is the handler of everything on the console's port.
type Console struct {
	config   Config
	handler  http.Handler
	sessions sessions
	known    lastKnown
	calls    chan struct{} // one token per API call in progress
}

// New does no I/O.
func New(config Config) *Console {
	c := &Console{config: config, calls: make(chan struct{}, maxCalls)}
	c.sessions = sessions{config: &c.config, idleAfter: historyLength}

	guarded := http.NewServeMux()
	guarded.HandleFunc("GET /", serveFile)
	api := c.api()
	guarded.Handle("GET /api/", api)
	guarded.Handle("POST /api/", api)
	open := http.NewServeMux()
	open.Handle("/", newGuard(config.Password, guarded))
	if config.Monitoring != nil {
		guarded.Handle("GET /metrics", config.Monitoring)
		open.Handle("GET /healthz", config.Monitoring)
	}
	c.handler = open
	return c
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSecurityHeaders(w.Header())
	c.handler.ServeHTTP(w, r)
}

// Close ends the work in progress and closes the client.
func (c *Console) Close(ctx context.Context) error { return c.sessions.close(ctx) }

type about struct {
	NameServer string `json:"nameServer"`
	Namespace  string `json:"namespace"`
	ReadOnly   bool   `json:"readOnly"`
}

func (c *Console) about(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, answer[about]{Data: about{c.config.NameServer, c.config.Namespace, c.config.ReadOnly}})
}

// serveFile names the types itself: [mime.TypeByExtension] asks the system, and some Windows machines call scripts plain text.
func serveFile(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Path
	if name == "/" {
		name = "/index.html"
	}
	content, err := fs.ReadFile(web, path.Join("web", name))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	types := map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
	w.Header().Set("Content-Type", mime.FormatMediaType(types[path.Ext(name)], map[string]string{"charset": "utf-8"}))
	_, _ = w.Write(content) // the visitor may have left
}

// historyLength is how far back the charts go, and so how long a session is worth keeping.
const historyLength = 5 * time.Minute
