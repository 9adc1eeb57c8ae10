package namesrv_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/namesrv"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// recorded returns the frames captured from one Apache release, by name.
func recorded(t *testing.T, release string) map[string]*remoting.Command {
	lines, err := os.ReadFile("../../wire/protocol/testdata/namesrv.jsonl")
	require.NoError(t, err)
	frames := make(map[string]*remoting.Command)
	for line := range bytes.Lines(lines) {
		var entry struct{ Name, Version, Hex string }
		require.NoError(t, json.Unmarshal(line, &entry))
		frame, err := hex.DecodeString(entry.Hex)
		require.NoError(t, err)
		if entry.Version == release {
			frames[entry.Name] = new(remoting.Command)
			require.NoError(t, frames[entry.Name].DecodeFrame(frame))
		}
	}
	return frames
}

func TestApachesBrokersGetApachesAnswers(t *testing.T) {
	t.Parallel()
	for release, more := range map[string]string{
		"5.5.0": "register-one-topic topic-list put-kv delete-kv delete-topic-route system-topics group-members data-changed",
		"4.9.7": "register-compressed",
	} {
		frames, p := recorded(t, release), dial(t, start(t, namesrv.Config{}))
		replay := func(name string) *remoting.Command {
			response, err := p.Call(t.Context(), frames[name+"/request"], patience)
			require.NoError(t, err)
			return response
		}
		require.Equal(t, protocol.Success, replay("register").Code)
		require.Equal(t, protocol.TopicNotExist, replay("route-unknown").Code)
		requireSameBody[protocol.Route](t, frames["route-template/response"], replay("route-template"))
		requireSameBody[protocol.ClusterInfo](t, frames["cluster-info/response"], replay("cluster-info"))
		require.Equal(t, protocol.Success, replay("unregister").Code)
		require.Equal(t, protocol.TopicNotExist, replay("route-template").Code)

		replay("register")
		for name := range strings.FieldsSeq(more) {
			require.NoError(t, protocol.ResponseErr(replay(name), ""), name)
		}
	}
}

func requireSameBody[T any](t *testing.T, apaches, ours *remoting.Command) {
	var want, got T
	require.NoError(t, protocol.DecodeBody(apaches.Body, &want))
	require.NoError(t, protocol.DecodeBody(ours.Body, &got))
	require.Equal(t, want, got)
}
