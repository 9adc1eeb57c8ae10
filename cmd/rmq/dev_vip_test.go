//go:build unix

package main

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestTheVIPPortServesTheSameBroker(t *testing.T) {
	t.Parallel()
	p := spawn(t, devArgs("--vip-listen", "127.0.0.1:0")...).ready()
	require.NoError(t, newApplication(t, p.printed["NameServer"]).send(t.Context(), "a"))
	request := protocol.NewRequest(protocol.ReqTopicOffsets, &protocol.TopicRequest{Topic: "orders"}, nil)
	_, err := testbed.At(p.printed["NameServer"], testbed.Bundled).Call(t, p.printed["VIP"], request)
	require.NoError(t, err)
}

func TestAClientNamesTheAdvertisedAddressThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	p := spawn(t, devArgs("--advertise", "127.0.0.2")...).ready() // The broker does not listen there.
	_, port, err := net.SplitHostPort(p.printed["Broker"])
	require.NoError(t, err)
	require.Equal(t, "127.0.0.2:"+port, p.printed["Advertised"])
	err = newApplication(t, p.printed["NameServer"]).send(t.Context(), "a")
	require.ErrorContains(t, err, p.printed["Advertised"])
	require.ErrorContains(t, err, "--advertise")
}
