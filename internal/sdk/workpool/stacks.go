package workpool

import (
	"cmp"
	"context"
	"fmt"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
)

// The pprof labels of a consumer's goroutines. The client tells apart groups of one name.
const (
	labelClient = "rocketmq.client"
	labelGroup  = "rocketmq.group"
	labelRole   = "rocketmq.role"
)

const (
	maxGroupInName = 100
	maxStacksBytes = 4 << 20
)

// Owner identifies the goroutines of one group on one client.
type Owner struct{ Client, Group string }

func (o Owner) labels(role string) context.Context {
	return pprof.WithLabels(context.Background(), pprof.Labels(labelClient, o.Client, labelGroup, o.Group, labelRole, role))
}

// Do labels the calling goroutine, which must be a new one, and runs fn.
// Goroutines that fn starts inherit the labels.
func (o Owner) Do(role string, fn func()) {
	pprof.SetGoroutineLabels(o.labels(role))
	fn()
}

// workerName cuts the group as the Java client does.
func (o Owner) workerName(n int) string {
	return "ConsumeMessageThread_" + o.Group[:min(len(o.Group), maxGroupInName)] + "_" + strconv.Itoa(n)
}

type thread struct {
	name   string
	count  int
	frames []string
}

// Stacks lists the owner's goroutines, up to 4 MiB, in the layout of the Java
// client's thread dump. Goroutines with one name and stack are listed once.
func (o Owner) Stacks() string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder cannot fail
	threads := o.threads(profile.String())
	slices.SortStableFunc(threads, func(a, b thread) int {
		return cmp.Or(cmp.Compare(len(a.name), len(b.name)), cmp.Compare(a.name, b.name))
	})
	var out strings.Builder
	for i, t := range threads {
		if out.Len() > maxStacksBytes {
			fmt.Fprintf(&out, "%d more stacks left out\n", len(threads)-i)
			break
		}
		fmt.Fprintf(&out, "%-39s TID: %d STATE: %d goroutine(s)\n", t.name, i+1, t.count)
		for _, frame := range t.frames {
			fmt.Fprintf(&out, "%-39s %s\n", t.name, frame)
		}
		out.WriteByte('\n')
	}
	return out.String()
}

// threads picks the owner's entries from a goroutine profile. An entry is
// "N @ addresses", "# labels: {...}" and a "#\taddress\tfunction\tfile" line per frame.
func (o Owner) threads(profile string) []thread {
	var threads []thread
	for entry := range strings.SplitSeq(profile, "\n\n") {
		head, rest, _ := strings.Cut(entry, "\n# labels: ")
		labels, frames, _ := strings.Cut(rest, "\n")
		if rest == "" || label(labels, labelClient) != o.Client || label(labels, labelGroup) != o.Group {
			continue
		}
		t := thread{name: label(labels, labelRole)}
		count, _, _ := strings.Cut(head[strings.LastIndexByte(head, '\n')+1:], " ")
		t.count, _ = strconv.Atoi(count)
		for line := range strings.Lines(frames) {
			if fields := strings.Fields(line); len(fields) >= 4 {
				function, _, _ := strings.Cut(fields[2], "+0x")
				t.frames = append(t.frames, function+"("+strings.Join(fields[3:], " ")+")")
			}
		}
		threads = append(threads, t)
	}
	return threads
}

func label(labels, key string) string {
	_, rest, _ := strings.Cut(labels, `"`+key+`":`)
	quoted, _ := strconv.QuotedPrefix(rest)
	value, _ := strconv.Unquote(quoted)
	return value
}
