package bench

import (
	"regexp"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
)

// checkFigures runs one tiny round of each. The figures mean nothing.
func checkFigures(t *testing.T, only *regexp.Regexp, backlog int) *Results {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark needs Linux")
	}
	results, err := Run(t.Context(), Config{
		Only: only, Rounds: 1, Round: 200 * time.Millisecond, Backlog: backlog, Small: true,
		Progress: t.Output(), Save: func(*Results) error { return nil },
	})
	require.NoError(t, err)
	for _, s := range scenarios() {
		for b, clients := range s.clients {
			for _, c := range clients {
				k := key{s.name, b, c}
				assert.Equal(t, only.MatchString(k.String()), results.median(k, rate()) > 0, k)
			}
		}
	}
	return results
}

func TestLongEveryClientAndBrokerGivesFigures(t *testing.T) {
	testbed.Long(t)
	results := checkFigures(t, regexp.MustCompile(`^(send-64|push|push-cold|pop)/|^(start|idle)/bundled|^grpc-send/gateway/`), 500)
	assert.Positive(t, results.median(key{startUp, bundled, sdk}, duration()))
	assert.Positive(t, results.median(key{idle, bundled, sdk}, brokerMemory()))
	assert.Contains(t, results.Markdown(), "| Push consume | Java | Apache |")
}

func TestTablesShowTheMediansOfWhatWasMeasured(t *testing.T) {
	results := Results{samples: map[key][]sample{
		{"net20-pop", distant, sdk}: {{rate: 1000, clientCPU: 2}, {rate: 14_049, clientCPU: 2}, {rate: 900_000, clientCPU: 2}},
	}}
	text := results.Markdown()
	assert.Contains(t, text, "| Pop | SDK | Apache, 20 ms | 14,000 | 2 |  |")
	assert.NotContains(t, text, "Java")
	assert.NotContains(t, text, "on loopback")
}

func TestLongEveryKindOfRealWorkGivesFigures(t *testing.T) {
	testbed.Long(t)
	checkFigures(t, regexp.MustCompile(`^net2-|^net20-handler-p.*-20ms/|^groups-200/`), 3000)
}
