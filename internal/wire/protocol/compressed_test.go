package protocol_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// This test stands outside the package because compress imports it.
func TestRecordedCompressedBodiesInflate(t *testing.T) {
	type digest struct{ InflatedSha256 string }
	codecs := map[compress.Codec]bool{}
	check := func(want digest, sysFlag int32, body []byte) {
		if want.InflatedSha256 != "" {
			codecs[compress.CodecOf(sysFlag)] = true
			inflated, err := compress.Inflate(compress.CodecOf(sysFlag), body, protocol.DefaultMaxBodySize)
			require.NoError(t, err)
			assert.Equal(t, want.InflatedSha256, fmt.Sprintf("%x", sha256.Sum256(inflated)))
		}
	}
	for _, file := range []string{"send", "consume", "admin", "pop", "headers"} {
		data, err := os.ReadFile("testdata/" + file + ".jsonl")
		require.NoError(t, err)
		for line := range bytes.Lines(data) {
			var v struct {
				Hex    string
				Expect struct {
					digest
					Records []digest
				}
			}
			require.NoError(t, json.Unmarshal(line, &v))
			frame, err := hex.DecodeString(v.Hex)
			require.NoError(t, err)
			var cmd remoting.Command
			require.NoError(t, cmd.DecodeFrame(frame))
			if send := new(protocol.SendRequest); send.Decode(&cmd.Fields) == nil {
				check(v.Expect.digest, send.SysFlag, cmd.Body)
			}
			for _, want := range v.Expect.Records {
				var r protocol.Record
				cmd.Body, err = r.Decode(cmd.Body)
				require.NoError(t, err)
				check(want, r.SysFlag, r.Body)
			}
		}
	}
	assert.Len(t, codecs, 3)
}
