package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestEverySettingReadsBackAsWritten(t *testing.T) {
	t.Parallel()
	defaults := DefaultConfig()
	require.NoError(t, defaults.Validate())
	var rebuilt Config
	for _, s := range defaults.settings() {
		require.NoError(t, rebuilt.Set(s.key, s.value.String()), s.key)
	}
	require.Equal(t, defaults, rebuilt)

	require.NoError(t, rebuilt.Set("transactionTimeout", "1500"))
	require.Equal(t, 1500*time.Millisecond, rebuilt.TransactionTimeout)
	require.NoError(t, rebuilt.Set("messageDelayLevel", "50ms  90s 1d"))
	require.Equal(t, []time.Duration{50 * time.Millisecond, 90 * time.Second, 24 * time.Hour}, rebuilt.DelayLevels)
	require.ErrorIs(t, rebuilt.Set("colour", "red"), ErrUnknownKey)
	for key, value := range map[string]string{
		"listenPort": "70000", "traceOn": "yes", "fileReservedTime": "9999999999999", "flushDiskType": "FAST", "messageDelayLevel": "1s 5", "brokerName": "a b",
	} {
		require.Error(t, rebuilt.Set(key, value), key)
	}
}

func FuzzConfigSet(f *testing.F) {
	defaults := DefaultConfig()
	for key, value := range defaults.shown() {
		f.Add(key, value)
	}
	f.Fuzz(func(t *testing.T, key, value string) {
		first, second := DefaultConfig(), DefaultConfig()
		if first.Set(key, value) != nil {
			return
		}
		s, err := first.setting(key)
		require.NoError(t, err)
		require.NoError(t, second.Set(key, s.value.String()))
		require.Equal(t, first, second)
	})
}

func TestLiveSettingsTakeEffectOrAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, "tls.server.keyPath=/secret/key.pem")
	shown := func() string { return string(r.ok(protocol.ReqBrokerConfig, nil).Body) }
	before := shown()
	require.NotContains(t, before, "secret")
	for text, code := range map[string]int32{
		"storePathRootDir=/tmp":    protocol.NoPermission,
		"aclEnable=false":          protocol.NoPermission,
		"tls.server.keyPath=/x":    protocol.NoPermission,
		"namesrvAddr=localhost:1":  protocol.NoPermission,
		"flushDiskType=SYNC_FLUSH": protocol.InvalidParameter,
		"slaveReadEnable=true":     protocol.InvalidParameter,
		"maxMessageSize=big":       protocol.InvalidParameter,
		"maxMessageSize=99999999":  protocol.InvalidParameter,
	} {
		r.expect(code, configRequest("autoCreateTopicEnable=false\n"+text))
	}
	require.Equal(t, before, shown(), "a refused request changes nothing")

	r.send("orders", 0, "1234")
	r.expect(protocol.Success, configRequest("maxMessageSize = 3\r\nautoCreateTopicEnable: false\ntraceOn=false\n"))
	require.Contains(t, shown(), "\nmaxMessageSize=3\n")
	r.expect(protocol.MessageIllegal, sendRequest("orders", 0, "1234"))
	r.expect(protocol.TopicNotExist, sendRequest("other", 0, "1"))
	require.True(t, r.send("orders", 0, "1").TraceOff)
	r.expect(protocol.Success, configRequest("brokerPermission=2"))
	r.refused(protocol.NoPermission, "brokerPermission", pullRequest(pullHeader("orders", 0, 0)))
}

func TestStartExplainsWhatIsWrong(t *testing.T) {
	t.Parallel()
	running := newRig(t, "")
	for cause, edit := range map[string]func(*Config){
		"storePathRootDir": func(c *Config) { c.StoreDirs = nil },
		"dLegerPeers=n0-":  func(c *Config) { c.Role = SyncMaster },
		"aclEnable":        func(c *Config) { c.ACLEnable = true },
		"brokerIP1":        func(c *Config) { c.AdvertisedHost = "0.0.0.0" },
		"cannot listen":    func(c *Config) { c.ListenPort = running.broker.catalog.config().ListenPort },
		"another process":  func(*Config) {},
	} {
		cfg := running.cfg
		edit(&cfg)
		_, err := Start(t.Context(), cfg, running.env)
		require.ErrorContains(t, err, cause)
	}
}

func TestSettingsAreShownAsPlainText(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", func(r *rig) { r.cfg.Region = `eu\west` })
	require.Contains(t, string(r.ok(protocol.ReqBrokerConfig, nil).Body), `=eu\west`+"\n")
}
