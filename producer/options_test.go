package producer

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func TestConstantsAgreeWithThoseBelowTheTransportBoundary(t *testing.T) {
	defaults, err := newSettings(nil)
	require.NoError(t, err)
	require.Equal(t, protocol.DefaultProducerGroup, defaults.group)
	require.Equal(t, protocol.DefaultMaxBodySize, defaults.maxBodySize)
	require.Less(t, largestBodySize+protocol.MaxPropertiesSize, remoting.MaxFrameSize)
	for compression, codec := range map[Compression]transport.Codec{Zlib: transport.CodecZlib, LZ4: transport.CodecLZ4, Zstd: transport.CodecZstd} {
		require.EqualValues(t, codec, compression)
	}
}
