package interop

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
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
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

const (
	alertsFile     = "../deploy/prometheus/alerts.yml"
	alertTestsFile = "../deploy/prometheus/alerts_test.yml"
	dashboardFile  = "../deploy/grafana/brokers.json"
	exporterFile   = "../deploy/grafana/exporter.json"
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
	prometheus := startPrometheus(t, metrics, startExporter(t, nameServer))
	await := loadUntil(t, testbed.At(nameServer, testbed.Bundled), prometheus)
	checkDashboard(t, dashboardFile, await)
	checkDashboard(t, exporterFile, await)
	// What a rule compares with its threshold must exist, or it could never fire.
	for _, measure := range capturesIn(t, alertsFile, `expr: (.*) > [\d.]+\n`) {
		await(measure, func(value float64) bool { return value >= 0 })
	}
	await(`ALERTS{alertname="RocketMQDeadLetters", alertstate="firing"}`, func(value float64) bool { return value == 1 })
}

func TestLongPrometheusAnswersTheExportersQueriesOnApache(t *testing.T) {
	testbed.Long(t)
	for _, version := range []apache.Version{apache.V5, apache.V4} {
		t.Run(string(version), func(t *testing.T) {
			bed, namespace := apacheBed(t, version), rand.Text()
			prometheus := startPrometheus(t, startExporter(t, bed.NameServer, "--namespace", namespace))
			checkDashboard(t, exporterFile, loadUntil(t, bed, prometheus, rocketmq.WithNamespace(namespace)))
		})
	}
}

// loadUntil starts a group that retries and gives up on some messages, beside one that is stopped.
// What it returns sends messages until a query has a wanted value.
func loadUntil(t *testing.T, bed *testbed.Bed, prometheus string, options ...rocketmq.Option) func(query string, wanted func(float64) bool) {
	o, topic, group, stopped := oursOn(t, bed, options...), testbed.Name(t), testbed.Name(t), testbed.Name(t)
	adm := admin.New(o.Client)
	require.NoError(t, errors.Join(adm.EnsureTopic(t.Context(), topic, admin.TopicConfig{WriteQueues: 2}),
		adm.EnsureGroup(t.Context(), group, admin.GroupConfig{}), adm.EnsureGroup(t.Context(), stopped, admin.GroupConfig{})))
	_, err := adm.ResetOffsets(t.Context(), stopped, topic, admin.AtStart())
	require.NoError(t, err)
	o.join(group, topic, func(_ context.Context, d *rocketmq.Delivery) error {
		switch {
		case bodyOf(d) == "dead":
			return consumer.DeadLetter(nil)
		case bodyOf(d) == "retried" && d.Attempt == 1:
			return consumer.RetryAfter(0, nil)
		}
		return nil
	})
	p := o.producer()
	return func(query string, wanted func(float64) bool) {
		bed.Eventually(t, "a value of "+query, func() bool {
			for _, body := range []string{"plain", "retried", "dead"} {
				o.send(p, rocketmq.Message{Topic: topic, Body: []byte(body)})
			}
			return wanted(largestAnswer(t, prometheus, query))
		})
	}
}

func checkDashboard(t *testing.T, file string, await func(string, func(float64) bool)) {
	grafana := strings.NewReplacer("$cluster", ".*", "$instance", ".*", "$__rate_interval", "1m", `\"`, `"`)
	for _, query := range capturesIn(t, file, `"expr": "(.*)",`) {
		await(grafana.Replace(query), func(value float64) bool { return value > 0 })
	}
	for _, variable := range capturesIn(t, file, `label_values\((\w+, \w+)\)`) {
		metric, label, _ := strings.Cut(variable, ", ")
		await(metric+"{"+label+`!=""}`, func(value float64) bool { return value > 0 })
	}
}

// startExporter returns its address.
func startExporter(t *testing.T, nameServer string, args ...string) string {
	addr := freeAddr(t)
	p, err := process.Start(exec.Command(rmqProgram(t), append([]string{"exporter", "-n", nameServer, "--listen", addr}, args...)...), filepath.Join(t.TempDir(), "output.log"))
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	require.NoError(t, p.AwaitOutput(t.Context(), "Metrics"))
	return addr
}

// startPrometheus returns the address of a Prometheus that scrapes the targets and evaluates the alerts.
func startPrometheus(t *testing.T, targets ...string) string {
	dir, addr := t.TempDir(), freeAddr(t)
	rules, err := filepath.Abs(alertsFile)
	require.NoError(t, err)
	config := filepath.Join(dir, "prometheus.yml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs: [{job_name: rocketmq, static_configs: [{targets: ["%s"]}]}]
`, rules, strings.Join(targets, `", "`)), 0o600))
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
