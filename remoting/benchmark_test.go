package remoting

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The headers of a send by the Java client, and of Apache 5's answer to any send.
const (
	javaSend = `{"code":310,"extFields":{"a":"bench","b":"orders","c":"TBW102","d":"4","e":"3","f":"0","g":"1798220000000","h":"0",` +
		`"i":"UNIQ_KEY\u00017F00000106F24E0E2F2A7DA1D28B0000\u0002WAIT\u0001true\u0002","j":"0","k":"false","m":"false","n":"broker-a"},` +
		`"flag":0,"language":"JAVA","opaque":1234567,"serializeTypeCurrentRPC":"JSON","version":513}`
	apacheAnswer = `{"code":0,"extFields":{"queueId":"3","TRACE_ON":"true","MSG_REGION":"DefaultRegion",` +
		`"msgId":"7F00000100002A9F0000000012345678","queueOffset":"123456","transactionId":"7F00000106F24E0E2F2A7DA1D28B0000"},` +
		`"flag":1,"language":"JAVA","opaque":1234567,"serializeTypeCurrentRPC":"JSON","version":513}`
)

func BenchmarkJSONHeader(b *testing.B) {
	for name, text := range map[string]string{"send": javaSend, "answer": apacheAnswer} {
		header, cmd := []byte(text), new(Command)
		require.NoError(b, decodeJSONHeader(cmd, header))
		b.Run("decode "+name, func(b *testing.B) {
			for b.Loop() {
				cmd.Fields.Reset()
				_ = decodeJSONHeader(cmd, header)
			}
		})
		b.Run("encode "+name, func(b *testing.B) {
			var out []byte
			for b.Loop() {
				out = appendJSONHeader(out[:0], cmd)
			}
		})
	}
}
