// Package browser drives a headless Chromium as a person would: by what the page says.
package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	patience = time.Minute
	// screenshotsVariable names a directory for screenshots. Without it none are taken.
	screenshotsVariable = "RMQ_TEST_SCREENSHOTS"
	width, height       = 1280, 800
	phoneWidth          = 360
)

// Tab is a browser with one tab. The test fails if a script throws, breaks the page's security policy or asks another site for anything.
type Tab struct {
	t    *testing.T
	ctx  context.Context
	site string

	mu     sync.Mutex
	faults []string
}

// Open starts a browser for a site, such as "http://127.0.0.1:9880", until the test ends.
func Open(t *testing.T, site string) *Tab {
	program, err := find()
	require.NoError(t, err)
	// Finding no name at all keeps whatever Chromium still does in the background on this machine.
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(),
		chromedp.ExecPath(program), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.NoDefaultBrowserCheck,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("disable-dev-shm-usage", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.WSURLReadTimeout(patience))
	// A browser newer than the library sends events that it cannot read.
	ctx, stop := chromedp.NewContext(allocator, chromedp.WithErrorf(func(string, ...any) {}))
	tab := &Tab{t: t, ctx: ctx, site: site}
	t.Cleanup(func() {
		stop()
		stopAllocator()
		tab.mu.Lock()
		defer tab.mu.Unlock()
		assert.Empty(t, tab.faults)
	})
	chromedp.ListenTarget(ctx, tab.observe)
	require.NoError(t, chromedp.Run(ctx, chromedp.EmulateViewport(width, height)))
	return tab
}

func find() (string, error) {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("these tests need chromium on the PATH")
}

func (b *Tab) observe(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.faults = append(b.faults, e.ExceptionDetails.Error())
	case *log.EventEntryAdded:
		if e.Entry.Level == log.LevelError && e.Entry.Source != log.SourceNetwork {
			b.faults = append(b.faults, e.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		// Chromium draws the icons of its own date fields from data: addresses.
		if !strings.HasPrefix(e.Request.URL, b.site) && !strings.HasPrefix(e.Request.URL, "data:") {
			b.faults = append(b.faults, "a request for "+e.Request.URL)
		}
	}
}

func (b *Tab) run(actions ...chromedp.Action) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Run(ctx, actions...))
}

// Go loads a path of the site afresh.
func (b *Tab) Go(path string) {
	b.t.Helper()
	b.run(chromedp.Navigate("about:blank"), chromedp.Navigate(b.site+path))
}

// Until waits for a JavaScript expression to be true. Each %s in it is one of the texts, quoted.
func (b *Tab) Until(expression string, texts ...string) {
	b.t.Helper()
	var quoted []any
	for _, text := range texts {
		literal, _ := json.Marshal(text) // a string cannot fail
		quoted = append(quoted, literal)
	}
	expression = fmt.Sprintf(expression, quoted...)
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		var met bool
		if b.run(chromedp.Evaluate("Boolean("+expression+")", &met)); met {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s\nThe page says:\n%.2000s", expression, b.Text())
		}
	}
}

// Text is what the page shows.
func (b *Tab) Text() (text string) {
	b.t.Helper()
	b.run(chromedp.Evaluate("document.body.innerText", &text))
	return text
}

// Sees waits for the page to show each text, however it is spaced.
func (b *Tab) Sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.Until(`document.body.innerText.replace(/\s+/g, ' ').includes(%s)`, text)
	}
}

// focus waits for a control whose label, or own text, begins with a text. An open dialog hides the rest.
func (b *Tab) focus(selector, label string) {
	b.t.Helper()
	b.Until(`[...(document.querySelector('dialog') ?? document).querySelectorAll(%s)].some(control =>
		(control.ariaLabel ?? (control.labels?.[0] ?? control).innerText).trim().startsWith(%s) && (control.focus(), document.activeElement === control))`, selector, label)
}

// Press works a control from the keyboard.
func (b *Tab) Press(label string) {
	b.t.Helper()
	b.focus("a, button, summary, [type=checkbox]", label)
	var isLink bool
	b.run(chromedp.Evaluate("document.activeElement.matches('a')", &isLink))
	b.Keys(map[bool]string{true: "\r", false: " "}[isLink])
}

// Type replaces the text of a field. A final "\r" presses Enter.
func (b *Tab) Type(label, text string) {
	b.t.Helper()
	b.focus("input, textarea", label)
	text, enter := strings.CutSuffix(text, "\r")
	b.run(chromedp.Evaluate("document.activeElement.select()", nil), input.InsertText(text))
	if enter {
		b.Keys("\r")
	}
}

// Keys types into whatever has the focus.
func (b *Tab) Keys(keys string) {
	b.t.Helper()
	b.run(chromedp.KeyEvent(keys))
}

// InZone puts the browser in a time zone, such as "Asia/Shanghai".
func (b *Tab) InZone(name string) {
	b.t.Helper()
	b.run(emulation.SetTimezoneOverride(name))
}

// fitsAPhone fails if anything on a phone's screen is cut off or must be scrolled to sideways. A hex dump may be.
func (b *Tab) fitsAPhone(name string) {
	b.t.Helper()
	var tooWide []string
	b.run(chromedp.EmulateViewport(phoneWidth, height),
		chromedp.Evaluate(`[...document.querySelectorAll('html, nav, dialog, .card, .scroll, td')]
			.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.outerHTML.slice(0, 120))`, &tooWide),
		chromedp.EmulateViewport(width, height))
	assert.Empty(b.t, tooWide, "%s does not fit a phone", name)
}

// Screenshot checks that the page fits a phone, and saves it in light and dark, and as a phone shows it.
func (b *Tab) Screenshot(name string) {
	b.t.Helper()
	b.fitsAPhone(name)
	dir := os.Getenv(screenshotsVariable)
	if dir == "" {
		return
	}
	for _, view := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", phoneWidth}, {"dark", "dark", width}, {"light", "light", width}} {
		var image []byte
		b.run(chromedp.EmulateViewport(view.width, height),
			emulation.SetEmulatedMedia().WithFeatures([]*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}}),
			chromedp.FullScreenshot(&image, 100))
		file := fmt.Sprintf("%s-%s-%s.png", filepath.Base(b.t.Name()), name, view.name)
		require.NoError(b.t, os.WriteFile(filepath.Join(dir, file), image, 0o600))
	}
}
