package terminal

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Is reports whether a standard stream is a terminal.
func Is[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Ask puts a yes-or-no question. Anything but "y" or "yes" is a no, and so is the end of ctx.
func Ask(ctx context.Context, in io.Reader, out io.Writer, question string) bool {
	fmt.Fprintf(out, "%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() { // A read from a terminal cannot be interrupted; the process ends with the command.
		line, _ := bufio.NewReader(in).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		return word == "y" || word == "yes"
	case <-ctx.Done():
		return false
	}
}

// Progress shows how far long work has come, on a terminal only. It is safe for concurrent use.
type Progress struct{ bar *progressbar.ProgressBar }

// NewProgress starts a bar, or a counter if total is negative.
func NewProgress(w io.Writer, what string, total int64) Progress {
	if !Is(w) || total == 0 {
		return Progress{}
	}
	return Progress{progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(what), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0))}
}

// Add counts finished items. A failure to draw is no reason to stop the work.
func (p Progress) Add(n int) {
	if p.bar != nil {
		_ = p.bar.Add(n)
	}
}

// Set says how many items are finished in all.
func (p Progress) Set(n int) {
	if p.bar != nil {
		_ = p.bar.Set(n)
	}
}

// Done removes the bar.
func (p Progress) Done() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
