package bench

import (
	"regexp"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// One tiny round of each client and kind of work. The figures mean nothing.
func TestEveryClientAndBrokerGivesFigures(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark needs Linux")
	}
	only := regexp.MustCompile(`^(send-64|push|push-cold|pop)/|^(start|idle)/bundled|^grpc-send/gateway/`)
	results, err := Run(t.Context(), Config{
		Only: only, Rounds: 1, Round: 200 * time.Millisecond, Backlog: 500, Small: true,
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
	assert.Positive(t, results.median(key{startUp, bundled, sdk}, duration()))
	assert.Positive(t, results.median(key{idle, bundled, sdk}, brokerMemory()))
	assert.Contains(t, results.Markdown(), "| SDK on bundled, push | rate |")
}

func TestTargetsCompareMediansWithTheBetterPeer(t *testing.T) {
	results := Results{samples: map[key][]sample{
		{"push", apache5, sdk}:      {{rate: 1000, clientCPU: 2}, {rate: 140_000, clientCPU: 2}, {rate: 900_000, clientCPU: 2}},
		{"push", apache5, java}:     {{rate: 100_000, clientCPU: 9}},
		{"push", apache5, clientGo}: {{rate: 50_000, clientCPU: 8}},
		{"send-1", apache5, sdk}:    {{rate: 3000}},
		{"send-1", apache5, java}:   {{rate: 1000}},
	}}
	text := results.Markdown()
	assert.Contains(t, text, "| SDK on Apache, push | rate | 140,000/s | 100,000/s (Java on Apache) | 1.4× | ≥ 1.5× | **missed** |")
	assert.Contains(t, text, "|  | client CPU | 2 µs | 8 µs (client-go on Apache) | 1/4 | ≤ 1/3 | met |")
	assert.NotContains(t, text, "SDK on Apache, 1 caller", "one of its rivals was not measured")
}
