package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

const (
	alertsFile     = "../deploy/prometheus/alerts.yml"
	alertTestsFile = "../deploy/prometheus/alerts_test.yml"
	dashboardFile  = "../deploy/grafana/brokers.json"
)

func TestEachAlertFiresOnSuitableData(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", alertTestsFile).CombinedOutput()
	require.NoError(t, err, "%s", out)
	for _, name := range capturesIn(t, alertsFile, `- alert: (\w+)`) {
		assert.Contains(t, capturesIn(t, alertTestsFile, `- alertname: (\w+)`), name, "it has no test")
	}
}

func capturesIn(t *testing.T, file, pattern string) []string {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1)
	require.NotEmpty(t, matches, "%s in %s", pattern, file)
	return mapped(matches, func(match []string) string { return match[1] })
}

func TestPrometheusAnswersEveryQueryOnABusyBroker(t *testing.T) {
	t.Parallel()
	nameServer, metrics := freeAddr(t), freeAddr(t)
	rmq(t, "", "namesrv", "--listen", nameServer)
	rmq(t, "", "broker", "--listen", freeAddr(t), "--namesrv", nameServer, "--metrics-listen", metrics, "--flush", "sync")
	assert.Equal(t, "ok\n", string(httpGet(t, "http://"+metrics+"/healthz")))
	prometheus := startPrometheus(t, metrics)

	bed := testbed.At(nameServer, testbed.Bundled)
	o, topic := oursOn(t, bed), bed.Topic(t, 2)
	o.join(bed.Group(t), topic, func(_ context.Context, d *rocketmq.Delivery) error {
		switch {
		case bodyOf(d) == "dead":
			return consumer.DeadLetter(nil)
		case bodyOf(d) == "retried" && d.Attempt == 1:
			return consumer.RetryAfter(0, nil)
		}
		return nil
	})
	p := o.producer()
	// The load lasts only as long as a query is awaited.
	await := func(query string, wanted func(float64) bool) {
		bed.Eventually(t, "a value of "+query, func() bool {
			for _, body := range []string{"plain", "retried", "dead"} {
				o.send(p, rocketmq.Message{Topic: topic, Body: []byte(body)})
			}
			return wanted(largestAnswer(t, prometheus, query))
		})
	}
	grafana := strings.NewReplacer("$cluster", ".*", "$__rate_interval", "1m", `\"`, `"`)
	for _, query := range capturesIn(t, dashboardFile, `"expr": "(.*)",`) {
		await(grafana.Replace(query), func(value float64) bool { return value > 0 })
	}
	for _, metric := range capturesIn(t, dashboardFile, `label_values\((\w+), cluster\)`) {
		await(metric+`{cluster!=""}`, func(value float64) bool { return value > 0 })
	}
	// What a rule compares with its threshold must exist, or it could never fire.
	for _, measure := range capturesIn(t, alertsFile, `expr: (.*) > [\d.]+\n`) {
		await(measure, func(value float64) bool { return value >= 0 })
	}
	await(`ALERTS{alertname="RocketMQDeadLetters", alertstate="firing"}`, func(value float64) bool { return value == 1 })
}

// startPrometheus returns the address of a Prometheus that scrapes target and evaluates the alerts.
func startPrometheus(t *testing.T, target string) string {
	dir, addr := t.TempDir(), freeAddr(t)
	rules, err := filepath.Abs(alertsFile)
	require.NoError(t, err)
	config := filepath.Join(dir, "prometheus.yml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs: [{job_name: rocketmq, static_configs: [{targets: [%q]}]}]
`, rules, target), 0o600))
	p, err := process.Start(exec.Command("prometheus", "--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"),
		"--web.listen-address", addr), filepath.Join(dir, "output.log"))
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	require.NoError(t, p.AwaitOutput(ctx, "Server is ready to receive web requests"))
	return addr
}

// largestAnswer returns -1 if the query has no series with a number.
func largestAnswer(t *testing.T, prometheus, query string) float64 {
	var answer struct {
		Data struct {
			Result []struct{ Value [2]json.RawMessage }
		}
	}
	require.NoError(t, json.Unmarshal(httpGet(t, "http://"+prometheus+"/api/v1/query?query="+url.QueryEscape(query)), &answer))
	largest := -1.0
	for _, series := range answer.Data.Result {
		if value, err := strconv.ParseFloat(strings.Trim(string(series.Value[1]), `"`), 64); err == nil && value > largest {
			largest = value
		}
	}
	return largest
}

func httpGet(t *testing.T, address string) []byte {
	response, err := http.Get(address)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s: %s", address, body)
	return body
}
