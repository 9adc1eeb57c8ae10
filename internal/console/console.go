// Package console is the web console: a JSON API over package admin, and the embedded pages that show it.
// It works only when asked, and lets go of the cluster once nobody has looked for a while.
package console

import (
	"context"
	"embed"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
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
	// Monitoring, if set, serves /metrics and /healthz. The latter needs no password.
	Monitoring http.Handler
}

// Console is the handler of everything on the console's port.
type Console struct {
	config   Config
	handler  http.Handler
	sessions sessions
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

func (c *Console) api() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/about", c.about)
	mux.Handle("GET /api/brokers", view(c, (*session).showBrokers))
	mux.Handle("GET /api/findings", view(c, (*session).showFindings))
	mux.Handle("GET /api/lag", view(c, (*session).showLag))

	mux.Handle("GET /api/topics", view(c, (*session).showTopics))
	mux.Handle("GET /api/topics/usage", view(c, (*session).showUsage))
	mux.Handle("GET /api/topic", view(c, (*session).showTopic))
	mux.Handle("GET /api/topic/usage", view(c, (*session).showTopicUsage))
	mux.Handle("POST /api/topic/create", change(c, (*session).createTopic))
	mux.Handle("POST /api/topic/resize", change(c, (*session).resizeTopic))
	mux.Handle("POST /api/topic/send", change(c, (*session).send))

	mux.Handle("GET /api/groups", view(c, (*session).showGroups))
	mux.Handle("GET /api/groups/progress", view(c, (*session).showProgress))
	mux.Handle("GET /api/group", view(c, (*session).showGroup))
	mux.Handle("GET /api/group/reports", view(c, (*session).showReports))
	mux.Handle("GET /api/group/findings", view(c, (*session).showGroupFindings))
	mux.Handle("GET /api/group/plan", view(c, (*session).planReset))
	mux.Handle("POST /api/group/reset", change(c, (*session).reset))
	mux.Handle("GET /api/client", view(c, (*session).showClient))

	mux.Handle("GET /api/messages", view(c, (*session).search))
	mux.Handle("GET /api/message", view(c, (*session).showMessage))
	mux.Handle("GET /api/message/body", c.call((*session).download))
	mux.Handle("GET /api/message/path", view(c, (*session).showPath))

	mux.Handle("GET /api/dead-letters", view(c, (*session).showDeadLetters))
	mux.Handle("GET /api/dead-letters/groups", view(c, (*session).showDeadLetterCounts))
	mux.Handle("POST /api/dead-letters/redrive", change(c, (*session).redrive))
	return mux
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSecurityHeaders(w.Header())
	c.handler.ServeHTTP(w, r)
}

// Close ends the work in progress and closes the client.
func (c *Console) Close(ctx context.Context) error { return c.sessions.close(ctx) }

func (c *Console) about(w http.ResponseWriter, _ *http.Request) {
	type about struct {
		NameServer string `json:"nameServer"`
		Namespace  string `json:"namespace"`
		ReadOnly   bool   `json:"readOnly"`
	}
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
