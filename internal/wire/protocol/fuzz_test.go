package protocol

import (
	"encoding/binary"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func seed(f *testing.F, input func(*vector) []byte) {
	for _, v := range loadVectors(f) {
		if data := input(v); len(data) > 0 && len(data) < 1500 {
			f.Add(data)
		}
	}
}

func FuzzFramesAndHeaders(f *testing.F) {
	seed(f, func(v *vector) []byte { return v.frame[4:] })
	f.Fuzz(func(t *testing.T, data []byte) {
		var cmd, again remoting.Command
		if cmd.DecodeFrame(append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)) != nil {
			return
		}
		_, _ = new(SendRequest).Decode(&cmd.Fields), new(SendResponse).Decode(&cmd.Fields)
		_ = DecodeHeader(&cmd, new(PullRequest))
		frame, err := cmd.AppendFrame(nil)
		require.NoError(t, err)
		require.NoError(t, again.DecodeFrame(frame))
		require.Equal(t, cmd.Clone(), again.Clone())
	})
}

func FuzzBodies(f *testing.F) {
	seed(f, func(v *vector) []byte {
		if v.Expect.JSON == nil && v.Expect.Items == nil {
			return nil
		}
		return v.cmd.Body
	})
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _ = DecodeRunningInfo(body)
		_, _ = DecodeRegistration(body, true)
		for _, reencode := range []reencoder{reencode[Heartbeat], reencode[RunningInfo], reencode[Route], reencode[BatchAck]} {
			if once, err := reencode(body); err == nil {
				_, err = reencode(once)
				require.NoError(t, err)
			}
		}
	})
}

func FuzzRecordsAndBatches(f *testing.F) {
	seed(f, func(v *vector) []byte {
		if v.Expect.Records == nil && v.Expect.Batch == nil {
			return nil
		}
		return v.cmd.Body
	})
	f.Fuzz(func(t *testing.T, data []byte) {
		var item BatchItem
		if rest, err := item.Decode(data); err == nil {
			require.Equal(t, len(data)-len(rest), item.Size())
		}
		var r, again Record
		if _, err := r.Decode(data); err == nil {
			rest, err := again.Decode(r.Append(nil))
			require.NoError(t, err)
			require.Empty(t, rest)
			require.Equal(t, [][]byte{r.Body, r.Topic, r.Properties}, [][]byte{again.Body, again.Topic, again.Properties})
		}
	})
}

func FuzzProperties(f *testing.F) {
	f.Add("a\x011\x02b\x01\x02a\x012")
	f.Fuzz(func(t *testing.T, text string) {
		pairs := maps.Collect(Properties(text))
		require.Equal(t, pairs, maps.Collect(Properties(string(AppendPropertiesExcept(nil, text)))))
		for name, value := range pairs {
			require.Equal(t, value, Property(text, name))
		}
	})
}

func FuzzReceiptsAndIDs(f *testing.F) {
	for _, text := range []string{"40 5 60000 1 0 b 3 44", "0 3 0;0 qo3%41 2", "7F00000100002A9F0000000000000100", RecallHandle{"T", "b", 1, "K"}.String()} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = (&PopResponse{StartOffsets: text, OrderCounts: text}).Receipts("b", []Record{{QueueID: 3}})
		_, _, _ = ParseOffsetID(text)
		_, _ = ParseRecallHandle(text)
		if receipt, err := ParseReceipt(text); err == nil {
			again, err := ParseReceipt(receipt.String())
			require.NoError(t, err)
			require.Equal(t, receipt, again)
		}
	})
}
