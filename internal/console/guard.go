package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// An address may give guessBurst wrong passwords, and then one per guessInterval.
	guessBurst    = 10
	guessInterval = 5 * time.Second
	maxGuessers   = 1024
)

func setSecurityHeaders(h http.Header) {
	h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

// guard decides who gets in. A page that rebinds its own name to this address still sends that name as the Host, and has
// no password for it, so either check stops it.
type guard struct {
	next     http.Handler
	password string
	origins  *http.CrossOriginProtection

	mu       sync.Mutex
	guessers map[string]*rate.Limiter
}

func newGuard(password string, next http.Handler) *guard {
	return &guard{next: next, password: password, origins: http.NewCrossOriginProtection(), guessers: map[string]*rate.Limiter{}}
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case g.password == "" && !isLoopbackName(r.Host):
		http.Error(w, "Without a password this console answers only to localhost. Set one to reach it by another name.", http.StatusForbidden)
	case g.origins.Check(r) != nil || isForeignRead(r):
		http.Error(w, "This console takes no requests from other sites.", http.StatusForbidden)
	case g.password == "" || g.admit(w, r):
		g.next.ServeHTTP(w, r)
	}
}

// isForeignRead lets other sites link to the console, but not put it to work.
func isForeignRead(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return r.URL.Path != "/" && (site == "cross-site" || site == "same-site")
}

func isLoopbackName(hostPort string) bool {
	host := strings.ToLower(hostOf(hostPort))
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

func hostOf(hostPort string) string {
	if host, _, err := net.SplitHostPort(hostPort); err == nil {
		return host
	}
	return strings.Trim(hostPort, "[]")
}

// admit answers the request itself if it returns false.
func (g *guard) admit(w http.ResponseWriter, r *http.Request) bool {
	if _, guess, given := r.BasicAuth(); given {
		right, throttled := g.try(hostOf(r.RemoteAddr), guess)
		if throttled {
			http.Error(w, "Too many wrong passwords. Wait a few seconds.", http.StatusTooManyRequests)
		}
		if right || throttled {
			return right
		}
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="rmq console", charset="UTF-8"`)
	http.Error(w, "This console needs its password. Any user name will do.", http.StatusUnauthorized)
	return false
}

func (g *guard) try(from, guess string) (right, throttled bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	limiter := g.guessers[from]
	if limiter != nil && limiter.Tokens() < 1 {
		return false, true
	}
	given, wanted := sha256.Sum256([]byte(guess)), sha256.Sum256([]byte(g.password))
	if subtle.ConstantTimeCompare(given[:], wanted[:]) == 1 {
		return true, false
	}
	if limiter == nil {
		if len(g.guessers) == maxGuessers {
			clear(g.guessers)
		}
		limiter = rate.NewLimiter(rate.Every(guessInterval), guessBurst)
		g.guessers[from] = limiter
	}
	limiter.Allow()
	return false, false
}
