package devserver

import (
	"net"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
)

// The addresses are only named here, so that no test listens beyond loopback.
func TestOpenServersAreWarnedAbout(t *testing.T) {
	guarded := []Option{WithACLFile("unread"), WithSetting("tls.server.mode", "enforcing"), WithSetting("tls.server.need.client.auth", "require")}
	for _, c := range []struct {
		ip       net.IP
		options  []Option
		warnings int
	}{
		{net.IPv6loopback, nil, 0},
		{net.IPv4zero, nil, 2},
		{net.IPv4zero, guarded[:2], 1},
		{net.IPv4zero, guarded, 0},
	} {
		log, logged := logtest.NewNullLogger()
		s, err := newSettings(true, true, append([]Option{WithLogger(log)}, c.options...))
		require.NoError(t, err)
		s.warnIfNameServerIsOpen(&net.TCPAddr{IP: c.ip})
		s.warnIfBrokerIsOpen(&net.TCPAddr{IP: c.ip})
		require.Len(t, logged.AllEntries(), c.warnings, "%+v", c)
	}
}
