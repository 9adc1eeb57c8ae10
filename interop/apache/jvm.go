package apache

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testcert"
)

// Settings are Java properties: a server's configuration file, or a JVM's -D flags.
type Settings map[string]string

// with returns a copy of s overridden by each of more in turn.
func (s Settings) with(more ...Settings) Settings {
	all := Settings{}
	maps.Copy(all, s)
	for _, m := range more {
		maps.Copy(all, m)
	}
	return all
}

func (s Settings) pairs() []string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(s)) {
		pairs = append(pairs, key+"="+s[key])
	}
	return pairs
}

// TLS makes a JVM serve and dial TLS only, and verify its peers.
type TLS struct {
	Certs  *testcert.Set
	Mutual bool
}

func (t *TLS) properties() Settings {
	if t == nil {
		return nil
	}
	s := Settings{
		"tls.enable":               "true",
		"tls.test.mode.enable":     "false",
		"tls.server.mode":          "enforcing",
		"tls.server.certPath":      t.Certs.CertFile,
		"tls.server.keyPath":       t.Certs.KeyFile,
		"tls.client.authServer":    "true",
		"tls.client.trustCertPath": t.Certs.CAFile,
	}
	if !t.Mutual {
		return s
	}
	return s.with(Settings{
		"tls.server.need.client.auth": "require",
		"tls.server.authClient":       "true",
		"tls.server.trustCertPath":    t.Certs.CAFile,
		"tls.client.certPath":         t.Certs.CertFile,
		"tls.client.keyPath":          t.Certs.KeyFile,
	})
}

// JVM describes a Java program that runs on a distribution's class path.
type JVM struct {
	Home       string // its only directory: RocketMQ's home, the user's home and the working directory
	Classes    string // a result of Compile, if Main is not RocketMQ's
	Main       string
	Args       []string
	Properties Settings
	TLS        *TLS
	FullSize   bool // a 4 GiB heap and the optimising compiler, in place of a quick start
	Untuned    bool // the JVM's own choice of heap, collector and compilers, as an application has
}

// LogName is the file in a JVM's home that its warnings are appended to.
const LogName = "output.log"

// logConfig replaces RocketMQ's tree of log files.
const logConfig = `<configuration>
  <appender name="log" class="PACKAGE.core.FileAppender">
    <file>${user.home}/` + LogName + `</file>
    <encoder><pattern>%d{HH:mm:ss.SSS} %level %logger: %msg%n%ex{3}</pattern></encoder>
  </appender>
  <logger name="RocketmqTransaction" level="ERROR"/> <!-- warns at every check that finds nothing -->
  <root level="WARN"><appender-ref ref="log"/></root>
</configuration>
`

// Command prepares the JVM's home and returns the command that runs it.
func (d *Distribution) Command(j JVM) (*exec.Cmd, error) {
	logPackage := "ch.qos.logback"
	if d.Version.Major5() {
		logPackage = "org.apache.rocketmq.logging." + logPackage
	}
	// 4.9 insists on one file name for each program.
	for _, name := range []string{"logback_namesrv.xml", "logback_broker.xml", "logback_tools.xml"} {
		if err := writeConf(j.Home, name, strings.Replace(logConfig, "PACKAGE", logPackage, 1)); err != nil {
			return nil, err
		}
	}
	logFile := confPath(j.Home, "logback_tools.xml")
	properties := Settings{
		"rocketmq.home.dir":             j.Home,
		"user.home":                     j.Home,
		"java.io.tmpdir":                j.Home,
		"java.net.preferIPv4Stack":      "true",
		"file.encoding":                 "UTF-8",
		"rmq.logback.configurationFile": logFile,
	}
	if !d.Version.Major5() {
		properties["logback.configurationFile"] = logFile
		properties["rocketmq.client.logUseSlf4j"] = "true"
	}

	args := []string{"-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"}
	switch {
	case j.FullSize:
		args = []string{"-Xms4g", "-Xmx4g", "-XX:+UseG1GC"}
	case j.Untuned:
		args = nil
	}
	for _, pkg := range []string{"java.lang", "java.net", "java.nio", "sun.nio.ch", "jdk.internal.ref"} {
		args = append(args, "--add-opens", "java.base/"+pkg+"=ALL-UNNAMED")
	}
	for _, pair := range properties.with(j.TLS.properties(), j.Properties).pairs() {
		args = append(args, "-D"+pair)
	}
	classPath := []string{d.launcher, d.jars()}
	if j.Classes != "" {
		classPath = append(classPath, j.Classes)
	}
	args = append(args, "-cp", strings.Join(classPath, string(os.PathListSeparator)), "Launcher", j.Main)
	cmd := exec.Command("java", append(args, j.Args...)...)
	cmd.Dir = j.Home
	return cmd, nil
}

func confPath(home, name string) string { return filepath.Join(home, "conf", name) }

func writeConf(home, name, text string) error {
	path := confPath(home, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o600)
}
