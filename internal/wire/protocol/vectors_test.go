package protocol

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/remoting"
)

type vector struct {
	Name, Version, Client, Hex string
	Answers                    int32
	Expect                     struct {
		content
		Encoding, Language, Remark string
		Code, Opaque, Flag         int32
		Version                    int16
		ExtFields                  map[string]string
		JSON                       json.RawMessage
		Records                    []recordedRecord
		Receipts, Items            []string
	}

	frame []byte
	cmd   *remoting.Command
}

// content is a message's body and properties, in a send or in a record.
type content struct {
	Properties map[string]string
	Body       *string
	Trace      [][]string
	Batch      []struct {
		Flag       int32
		Body       string
		Properties map[string]string
	}
}

type recordedRecord struct {
	content
	Size                                                              int
	Crc                                                               uint32
	QueueID, Flag, SysFlag, ReconsumeTimes                            int32
	QueueOffset, CommitLogOffset, BornTime, StoreTime, PreparedOffset int64
	BornHost, StoreHost, Topic, OffsetID                              string
}

func loadVectors(t testing.TB) []*vector {
	files, err := filepath.Glob("testdata/*.jsonl")
	require.NoError(t, err)
	var vectors []*vector
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		for line := range bytes.Lines(data) {
			v := &vector{cmd: new(remoting.Command)}
			require.NoError(t, json.Unmarshal(line, v))
			v.frame, err = hex.DecodeString(v.Hex)
			require.NoError(t, err)
			require.NoError(t, v.cmd.DecodeFrame(v.frame), v.Name)
			vectors = append(vectors, v)
		}
	}
	return vectors
}

func forVectors(t *testing.T, wanted func(*vector) bool, check func(*testing.T, *vector)) {
	found := false
	for _, v := range loadVectors(t) {
		if wanted(v) {
			found = true
			t.Run(v.Name+"/"+v.Version+"/"+v.Client, func(t *testing.T) { check(t, v) })
		}
	}
	require.True(t, found, "no recorded frame fits")
}

func fieldsOf(cmd *remoting.Command) map[string]string { return maps.Collect(cmd.Fields.All()) }

func TestRecordedFramesDecodeAndSurviveReencoding(t *testing.T) {
	forVectors(t, func(*vector) bool { return true }, func(t *testing.T, v *vector) {
		want, got := v.Expect, v.cmd
		assert.Equal(t, want.Encoding, [...]string{"JSON", "ROCKETMQ"}[got.Encoding])
		assert.Equal(t, want.Language, got.Language.String())
		assert.Equal(t, []int32{want.Code, want.Opaque, want.Flag}, []int32{got.Code, got.Opaque, got.Flag})
		assert.Equal(t, want.Version, got.Version)
		assert.Equal(t, want.Remark, got.Remark)
		assert.Equal(t, want.ExtFields, fieldsOf(got))
		checkContent(t, want.content, []byte(got.Fields.Get("i")+got.Fields.Get("properties")), got.Body)

		for _, encoding := range []remoting.Encoding{remoting.JSON, remoting.Binary} {
			got.Encoding = encoding
			frame, err := got.AppendFrame(nil)
			require.NoError(t, err)
			var again remoting.Command
			require.NoError(t, again.DecodeFrame(frame))
			again.Encoding = encoding
			assert.Equal(t, got.Clone(), again.Clone())
		}
	})
}

func checkContent(t *testing.T, want content, properties, body []byte) {
	if want.Properties != nil {
		assert.Equal(t, want.Properties, maps.Collect(Properties(string(properties))))
	}
	if want.Body != nil {
		assert.Equal(t, *want.Body, string(body))
	}
	if want.Trace != nil {
		var text strings.Builder
		for _, record := range want.Trace {
			text.WriteString(strings.Join(record, "\x01") + "\x02")
		}
		assert.Equal(t, text.String(), string(body))
	}
	for _, wantItem := range want.Batch {
		var item BatchItem
		rest, err := item.Decode(body)
		require.NoError(t, err)
		assert.Equal(t, wantItem.Flag, item.Flag)
		checkContent(t, content{Properties: wantItem.Properties, Body: &wantItem.Body}, item.Properties, item.Body)
		assert.Equal(t, body[:item.Size()], item.Append(nil))
		body = rest
	}
}

func recordsOf(t *testing.T, body []byte) (records []Record) {
	for len(body) > 0 {
		var r Record
		var err error
		body, err = r.Decode(body)
		require.NoError(t, err)
		records = append(records, r)
	}
	return records
}

func TestRecordedRecordsDecodeAndReencodeExactly(t *testing.T) {
	forVectors(t, func(v *vector) bool { return v.Expect.Records != nil }, func(t *testing.T, v *vector) {
		records := recordsOf(t, v.cmd.Body)
		require.Len(t, records, len(v.Expect.Records))
		var again []byte
		for i, r := range records {
			want := v.Expect.Records[i]
			checkContent(t, want.content, r.Properties, r.Body)
			assert.Equal(t, want, recordedRecord{
				want.content, r.Size(), r.BodyCRC, r.QueueID, r.Flag, r.SysFlag, r.ReconsumeTimes,
				r.QueueOffset, r.LogOffset, r.BornTime, r.StoreTime, r.PreparedOffset,
				bareHost(r.BornHost), bareHost(r.StoreHost), string(r.Topic), r.OffsetID(),
			})
			host, logOffset, err := ParseOffsetID(want.OffsetID)
			require.NoError(t, err)
			assert.Equal(t, r.StoreHost, host)
			assert.Equal(t, r.LogOffset, logOffset)
			again = r.Append(again)
		}
		assert.Equal(t, v.cmd.Body, again)
	})
}

func TestRecordedPopsGiveTheirReceipts(t *testing.T) {
	forVectors(t, func(v *vector) bool { return v.Expect.Receipts != nil }, func(t *testing.T, v *vector) {
		var h PopResponse
		require.NoError(t, DecodeHeader(v.cmd, &h))
		popped, err := h.Receipts("broker-a", recordsOf(t, v.cmd.Body))
		require.NoError(t, err)
		var got []string
		for _, p := range popped {
			got = append(got, p.Receipt.String())
		}
		assert.Equal(t, v.Expect.Receipts, got)
	})
}

func TestRecordedCompressedRegistrations(t *testing.T) {
	forVectors(t, func(v *vector) bool { return v.Expect.Items != nil }, func(t *testing.T, v *vector) {
		r, err := DecodeRegistration(v.cmd.Body, true)
		require.NoError(t, err)
		assert.NotZero(t, r.Table.Version.Time)
		lines := 0
		for _, item := range v.Expect.Items {
			if name, _, isTopic := strings.Cut(item, " "); isTopic {
				lines++
				c := r.Table.Topics[name]
				assert.Contains(t, item, fmt.Sprint(c.Name, " ", c.ReadQueues, c.WriteQueues, c.Perm, " ", c.FilterType))
			}
		}
		assert.Len(t, r.Table.Topics, lines)
	})
}

func TestRecordedSignatures(t *testing.T) {
	forVectors(t, func(v *vector) bool { return v.Expect.ExtFields[FieldSignature] != "" }, func(t *testing.T, v *vector) {
		want := v.Expect.ExtFields
		if v.Client == "client-go" && want[FieldSecurityToken] != "" {
			assert.Equal(t, want[FieldSignature], Signature(v.cmd, "testsecret", FieldSecurityToken), "it leaves the token unsigned")
			return
		}
		Sign(v.cmd, "stale", "stale", "stale")
		Sign(v.cmd, want[FieldAccessKey], "testsecret", want[FieldSecurityToken])
		assert.Equal(t, want[FieldSignature], v.cmd.Fields.Get(FieldSignature))
	})
}

func bareHost(host netip.AddrPort) string { return fmt.Sprint(host.Addr(), ":", host.Port()) }
