package replica

import (
	"bytes"
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testcert"
)

func TestOnlyTheGroupsOwnReplicasGetIn(t *testing.T) {
	t.Parallel()
	certs, err := testcert.New(t.TempDir())
	require.NoError(t, err)
	for _, encryption := range []*tls.Config{nil, certs.Server()} {
		c := startTrio(t, func(n *node) { n.options.Secret, n.options.TLS = "the group's secret", encryption })
		dial := func(change func(*Options)) error {
			options := c.nodes[0].options
			change(&options)
			caller := &Group{opts: options, ctx: t.Context(), credentials: newCredentials(&options, IDOf(options.Peers, options.Self))}
			l, err := caller.dial(c.nodes[0].group.remotes[2])
			if err == nil {
				defer l.close()
				_, _, err = l.ask(packetEntries, encode(int64(0)))
			}
			return err
		}
		require.NoError(t, dial(func(*Options) {}))
		assert.ErrorContains(t, dial(func(o *Options) { o.Secret = "another" }), "dLegerSecret")
		assert.ErrorContains(t, dial(func(o *Options) { o.Secret = "" }), "dLegerSecret")
		assert.ErrorContains(t, dial(func(o *Options) { o.Group = "broker-b" }), "dLegerGroup")
		assert.ErrorContains(t, dial(func(o *Options) { o.Self = PeerName(1) }), "dLegerSelfId")
		assert.Error(t, dial(func(o *Options) {
			if o.TLS = nil; encryption == nil {
				o.TLS = certs.Server()
			}
		}))
		c.requireNothingLost()
	}
}

func FuzzReadPacket(f *testing.F) {
	f.Add([]byte{0, 0, 0, 1, byte(packetRaft), 7})
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, byte(packetBase)})
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, body, err := readPacket(bytes.NewReader(data)); err == nil {
			require.Equal(t, data[5:5+len(body)], body)
		}
	})
}

func TestParsePeers(t *testing.T) {
	t.Parallel()
	peers, err := ParsePeers("n2-[::1]:3; n0-mq-0.local:1;n1-127.0.0.1:2;")
	require.NoError(t, err)
	assert.Equal(t, []Peer{{"n0", "mq-0.local:1"}, {"n1", "127.0.0.1:2"}, {"n2", "[::1]:3"}}, peers)
	for list, complaint := range map[string]string{
		"":                         "not 0",
		"n0-a:1;n1-a:2":            "not 2",
		"n0-a:1;n0-a:2;n2-a:3":     "repeats",
		"n0-a:1;n1-a:1;n2-a:3":     "repeats",
		"a:1;n1-a:2;n2-a:3":        "not a name and an address",
		"n0-:1;n1-a:2;n2-a:3":      "not a name and an address",
		"n0-a:http;n1-a:2;n2-a:3":  "not a name and an address",
		"n0-a:70000;n1-a:2;n2-a:3": "not a name and an address",
	} {
		_, err := ParsePeers(list)
		assert.ErrorContains(t, err, complaint, list)
	}
}

func FuzzParsePeers(f *testing.F) {
	f.Add("n0-a:1;n1-a:2;n2-[::1]:3")
	f.Fuzz(func(t *testing.T, list string) {
		peers, _ := ParsePeers(list)
		for i, p := range peers {
			require.EqualValues(t, i+1, IDOf(peers, p.Name))
		}
	})
}
