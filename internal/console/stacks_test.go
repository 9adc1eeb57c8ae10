package console

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

func javaThread(name string, frames ...string) string {
	dump := fmt.Sprintf("%-40sTID: 7 STATE: WAITING\n", name)
	for _, frame := range frames {
		dump += fmt.Sprintf("%-40s%s\n", name, frame)
	}
	return dump + "\n"
}

const goroutineDump = `goroutine 1 [chan receive]:
main.main()
	/app/main.go:9 +0x1d

goroutine 20 [sleep]:
main.handle({0xc000012345, 0x1})
	/app/main.go:20 +0x2e
client/consumer.(*pushConsumer).consumeInner(0xc000054321)
	/client/push.go:5 +0x3f
created by client/consumer.run in goroutine 1
	/client/push.go:1 +0x4a
`

func TestOnlyTheGroupsWorkersAreShownAndFolded(t *testing.T) {
	t.Parallel()
	const long = "ConsumeMessageThread_a-long-namespace%billing_3"
	dump := javaThread("main", "Main.main(Main.java:1)") +
		javaThread("ConsumeMessageThread_billing_1", "park(Native Method)", "take(Queue.java:2)") +
		javaThread("ConsumeMessageThread_billing_2", "park(Native Method)", "take(Queue.java:2)") +
		javaThread("ConsumeMessageThread_billing_2_1", "neighbour(Other.java:3)") +
		javaThread(long, "charge(Card.java:4)")
	call := admin.Worker{Name: long, MessageID: "id", Busy: time.Minute}
	assert.Equal(t, foldedStacks{Stacks: []stack{
		{Frames: []string{"charge(Card.java:4)"}, Threads: []string{long}, Calls: []admin.Worker{call}},
		{Frames: []string{"park(Native Method)", "take(Queue.java:2)"}, Threads: []string{"ConsumeMessageThread_billing_1", "ConsumeMessageThread_billing_2"}},
	}}, foldStacks(dump, "billing", []admin.Worker{call}))

	group := strings.Repeat("g", 120)
	assert.True(t, isWorkerOf(group, workerPrefix+group[:maxGroupInName]+"_1"))
}

func TestAGoroutineDumpIsCutToItsHandlers(t *testing.T) {
	t.Parallel()
	assert.Equal(t, foldedStacks{AnyGroup: true, Stacks: []stack{{
		Frames:  []string{"main.handle(/app/main.go:20)", "client/consumer.(*pushConsumer).consumeInner(/client/push.go:5)"},
		Threads: []string{"goroutine 20"},
	}}}, foldStacks(goroutineDump, "billing", nil))
}

func FuzzFoldStacks(f *testing.F) {
	f.Add(goroutineDump)
	f.Add(javaThread("ConsumeMessageThread_g_1", "f(F.java:1)"))
	f.Fuzz(func(t *testing.T, dump string) {
		for _, s := range foldStacks(dump, "g", nil).Stacks {
			assert.NotEmpty(t, s.Threads)
			assert.LessOrEqual(t, len(s.Frames), maxFrames)
		}
	})
}
