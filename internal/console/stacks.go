package console

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

const (
	maxStacks = 100
	maxFrames = 200

	workerPrefix = "ConsumeMessageThread_"
	// maxGroupInName is where clients may cut the group in a worker's name.
	maxGroupInName = 100
	// clientGoHandler is the function from which rocketmq-client-go calls handlers.
	clientGoHandler = "(*pushConsumer).consumeInner"
)

// foldedStacks is a group's workers in one client, with identical stacks shown once.
type foldedStacks struct {
	// Stacks has those of the longest handler calls first.
	Stacks []stack `json:"stacks"`
	// Omitted counts the stacks over the limit.
	Omitted int `json:"omitted"`
	// AnyGroup is true where the client does not say which of its groups a goroutine works for.
	AnyGroup bool `json:"anyGroup"`
}

type stack struct {
	Frames  []string `json:"frames"`
	Threads []string `json:"threads"`
	// Calls are the handler calls on those threads, the longest first.
	Calls []admin.Worker `json:"calls"`
}

type thread struct {
	name   string
	frames []string
}

// foldStacks reads the thread dump of this SDK and the Java client, or the goroutine dump of rocketmq-client-go.
// calls must be in the order that admin gives.
func foldStacks(dump, group string, calls []admin.Worker) (folded foldedStacks) {
	var workers []thread
	if folded.AnyGroup = strings.HasPrefix(dump, "goroutine "); folded.AnyGroup {
		workers = handlerGoroutines(dump)
	} else {
		workers = slices.DeleteFunc(parseThreads(dump), func(t thread) bool { return !isWorkerOf(group, t.name) })
	}
	indexOf := map[string]int{}
	stacksOf := map[string][]int{} // several, if a handler has started goroutines
	for _, t := range workers {
		key := strings.Join(t.frames, "\n")
		i, seen := indexOf[key]
		if !seen {
			i, indexOf[key] = len(folded.Stacks), len(folded.Stacks)
			folded.Stacks = append(folded.Stacks, stack{Frames: first(t.frames, maxFrames)})
		}
		folded.Stacks[i].Threads = append(folded.Stacks[i].Threads, t.name)
		stacksOf[t.name] = append(stacksOf[t.name], i)
	}
	for _, call := range calls {
		for _, i := range stacksOf[call.Name] {
			folded.Stacks[i].Calls = append(folded.Stacks[i].Calls, call)
		}
	}
	slices.SortStableFunc(folded.Stacks, func(a, b stack) int {
		return cmp.Or(cmp.Compare(b.longest(), a.longest()), cmp.Compare(len(b.Threads), len(a.Threads)))
	})
	folded.Stacks, folded.Omitted = first(folded.Stacks, maxStacks), max(len(folded.Stacks)-maxStacks, 0)
	return folded
}

func (s stack) longest() int64 {
	if len(s.Calls) == 0 {
		return -1
	}
	return int64(s.Calls[0].Busy)
}

// isWorkerOf matches "ConsumeMessageThread_[namespace%]group_N", and so not the workers of "group_2".
func isWorkerOf(group, threadName string) bool {
	rest, isWorker := strings.CutPrefix(threadName, workerPrefix)
	named, numbered := strings.CutSuffix(strings.TrimRight(rest, "0123456789"), "_")
	if !isWorker || !numbered {
		return false
	}
	matches := func(name string) bool {
		return name == group || len(named) == maxGroupInName && strings.HasPrefix(group, name)
	}
	_, unwrapped, inNamespace := strings.Cut(named, "%")
	return matches(named) || inNamespace && matches(unwrapped)
}

// parseThreads reads a line "name TID: n STATE: s" per thread, and then a line "name frame" per frame.
// Java puts no space after a name of 40 characters or more.
func parseThreads(dump string) (threads []thread) {
	heading := regexp.MustCompile(`^(.*?) *TID: \d+ STATE: `)
	for line := range strings.Lines(dump) {
		if strings.Contains(line, "TID: ") {
			if match := heading.FindStringSubmatch(line); match != nil {
				threads = append(threads, thread{name: match[1]})
				continue
			}
		}
		if len(threads) == 0 {
			continue
		}
		t := &threads[len(threads)-1]
		if frame, ours := strings.CutPrefix(line, t.name); ours && strings.TrimSpace(frame) != "" {
			t.frames = append(t.frames, strings.TrimSpace(frame))
		}
	}
	return threads
}

// handlerGoroutines reads the output of runtime.Stack. It drops the arguments, which would keep equal stacks apart.
func handlerGoroutines(dump string) (threads []thread) {
	for entry := range strings.SplitSeq(dump, "\n\n") {
		if !strings.Contains(entry, clientGoHandler) {
			continue
		}
		lines := strings.Split(entry, "\n")
		name, _, _ := strings.Cut(lines[0], " [")
		t := thread{name: name}
		for i := 1; i+1 < len(lines) && !strings.HasPrefix(lines[i], "created by "); i += 2 {
			function := lines[i][:max(strings.LastIndexByte(lines[i], '('), 0)]
			file, _, _ := strings.Cut(strings.TrimSpace(lines[i+1]), " +0x")
			t.frames = append(t.frames, function+"("+file+")")
		}
		threads = append(threads, t)
	}
	return threads
}
