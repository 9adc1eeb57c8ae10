package config_test

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/config"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testcert"
)

const sample = `# A master.
brokerClusterName=Orders
brokerName=broker-b
namesrvAddr=ns1:9876;ns2:9876
listenPort=10921
flushDiskType=SYNC_FLUSH
storePathRootDir=/data/a,/data/b
mappedFileSizeCommitLog=1048576
messageDelayLevel=1s 5m 2h
transactionTimeOut=1500
msgTraceTopicName=traces
`

func parse(text string) (broker.Config, []string, error) {
	cfg := broker.DefaultConfig()
	report, err := config.Parse("broker.conf", []byte(text), &cfg)
	return cfg, report.Warnings, err
}

func TestEveryWayOfWritingGivesTheSameSettings(t *testing.T) {
	want := broker.DefaultConfig()
	want.ClusterName, want.BrokerName, want.ListenPort = "Orders", "broker-b", 10921
	want.NameServers, want.StoreDirs = []string{"ns1:9876", "ns2:9876"}, []string{"/data/a", "/data/b"}
	want.Flush, want.CommitLogFileSize, want.TraceTopic = broker.SyncFlush, 1<<20, "traces"
	want.DelayLevels = []time.Duration{time.Second, 5 * time.Minute, 2 * time.Hour}
	want.TransactionTimeout = 1500 * time.Millisecond

	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sample) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"plain":            sample,
		"byte order mark":  "\ufeff" + replace("# A master.\n", ""),
		"UTF-16":           utf16,
		"CRLF":             replace("\n", "\r\n"),
		"CR":               replace("\n", "\r"),
		"no last newline":  strings.TrimSpace(sample),
		"spaces":           replace("=", " \t= ", "\n", " \n\n  "),
		"colons":           replace("=", ": "),
		"no separator":     replace("=", " "),
		"escaped colons":   replace(":", `\:`),
		"GBK comment":      replace("A master.", "\xd6\xf7\xbd\xda\xb5\xe3\x81\\"),
		"bang comment":     replace("#", `! C:\users`),
		"continued line":   replace(";", ";\\\n    "),
		"former spellings": replace("mapped", "maped", "TimeOut", "Timeout", "msgTrace", "trace"),
	} {
		t.Run(name, func(t *testing.T) {
			got, warnings, err := parse(text)
			require.NoError(t, err)
			require.Empty(t, warnings)
			require.Equal(t, want, got)
		})
	}
}

func TestKeysWithoutEffectAreNamed(t *testing.T) {
	_, warnings, err := parse("deleteWhen=04\nflushDisktype=SYNC_FLUSH\nlistenProt=1\nbrokerIP2=h\nbrokerName=a\nbrokerName=b\nauthenticationEnabled=false")
	require.NoError(t, err)
	require.Equal(t, []string{
		"broker.conf:1: deleteWhen: not supported, and ignored",
		"broker.conf:2: flushDisktype: unknown, and ignored: did you mean flushDiskType?",
		"broker.conf:3: listenProt: unknown, and ignored: did you mean listenPort?",
		"broker.conf:4: brokerIP2: not supported, and ignored",
		"broker.conf:6: brokerName: replaces the value on line 5",
		"broker.conf:7: authenticationEnabled: not supported, and ignored",
	}, warnings)
}

func TestBadValuesNameFileLineAndKey(t *testing.T) {
	for line, want := range map[string]string{
		"listenPort=http":              `listenPort: "http" is not a whole number`,
		"listenPort=70000":             "listenPort: 70000 is not from 0 to 65535",
		"flushDiskType=SYNC":           `flushDiskType: "SYNC" is not one of`,
		"storePathRootDir=/data # big": `storePathRootDir: "/data # big" includes the comment`,
		`brokerName="a"`:               `brokerName: "\"a\"" includes the quotes`,
		`storePathRootDir=D:\mq\store`: `storePathRootDir: would be read as "D:mqstore"`,
		`storePathRootDir=C:\users`:    "not a key=value line",
		"storePathRootDir=${HOME}/mq":  `storePathRootDir: "${HOME}/mq" holds a variable`,
		"brokerName=\xd6\xf7":          "brokerName: the value is not UTF-8",
		"aclEnable＝true":               `aclEnable: a key cannot hold '\uff1d'`,
		"aclenable=true":               "aclenable: the broker would be open to all",
		"authenticationEnabled=true":   "authenticationEnabled: ACL 2.0 is not supported",
	} {
		_, _, err := parse("# first\n\n" + line + "\n")
		require.ErrorContains(t, err, "broker.conf:3: "+want)
	}
}

func TestLoadRefusesMissingAndHugeFiles(t *testing.T) {
	cfg, path := broker.DefaultConfig(), filepath.Join(t.TempDir(), "broker.conf")
	_, err := config.Load(path, &cfg)
	require.ErrorIs(t, err, os.ErrNotExist)
	require.NoError(t, os.WriteFile(path, make([]byte, 1<<20+1), 0o600))
	_, err = config.Load(path, &cfg)
	require.ErrorContains(t, err, "too large")
}

func TestTLS(t *testing.T) {
	certs, err := testcert.New(t.TempDir())
	require.NoError(t, err)
	pair := "tls.server.certPath=" + filepath.ToSlash(certs.CertFile) + "\ntls.server.keyPath=" + filepath.ToSlash(certs.KeyFile) + "\n"
	mutual := pair + "tls.server.need.client.auth=require\ntls.server.trustCertPath=" + filepath.ToSlash(certs.CAFile) + "\n"
	load := func(text string) (*tls.Config, error) {
		cfg, _, err := parse(text)
		require.NoError(t, err)
		return config.TLS(&cfg)
	}

	got, err := load("")
	require.NoError(t, err)
	require.Nil(t, got)
	got, err = load(mutual + "tls.server.mode=enforcing")
	require.NoError(t, err)
	require.Equal(t, tls.RequireAndVerifyClientCert, got.ClientAuth)

	for text, want := range map[string]string{
		"tls.server.mode=enforcing":                   "needs both",
		pair + "tls.server.need.client.auth=optional": "needs tls.server.trustCertPath",
		mutual: "needs tls.server.mode=enforcing",
		pair + "tls.server.trustCertPath=" + filepath.ToSlash(certs.KeyFile): "holds no PEM certificate",
	} {
		_, err := load(text)
		require.ErrorContains(t, err, want)
	}
}

func TestTheManualListsEveryKey(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/broker.md")
	require.NoError(t, err)
	for _, key := range broker.ConfigKeys() {
		require.True(t, strings.Contains(string(manual), "`"+key+"`"), "docs/broker.md does not list %s", key)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("\xff\xfea\x00=\x00\\")
	f.Add("=\\u12\n\\\n:")
	f.Fuzz(func(t *testing.T, text string) {
		if _, _, err := parse(text); err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "broker.conf:"), err)
		}
	})
}
