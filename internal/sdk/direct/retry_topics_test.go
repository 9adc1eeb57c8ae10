package direct

import (
	"testing"

	"github.com/stretchr/testify/assert"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestWhoOwnsARetryInASharedTopic(t *testing.T) {
	t.Parallel()
	// Three groups, each with the topic that it pops, if any.
	origins := map[string]string{"a": "b_c", "a_b": "c", "a_b_c": ""}
	const popped, group, first = protocol.PropFirstPopTime, protocol.PropOriginGroup, protocol.PropRetryTopic
	for name, c := range map[string]struct {
		properties []string
		owners     []string
	}{
		"a pop's retry":                          {[]string{popped, "1", group, "a_b"}, []string{"a_b"}},
		"one from a broker that names no group":  {[]string{popped, "1"}, []string{"a", "a_b"}},
		"a push retry":                           {[]string{first, "orders"}, []string{"a_b_c"}},
		"one that may be a redrive":              {[]string{first, "c"}, []string{"a_b", "a_b_c"}},
		"a push retry of a stranger's pop retry": {[]string{first, "orders", group, "x"}, []string{"a_b_c"}},
		"a plain send":                           {nil, []string{"a", "a_b", "a_b_c"}},
	} {
		var properties []byte
		for i := 0; i < len(c.properties); i += 2 {
			properties = protocol.AppendProperty(properties, c.properties[i], c.properties[i+1])
		}
		d := new(rocketmq.Delivery)
		origin.Of(d).Properties = string(properties)
		var owners []string
		for reader, from := range origins {
			if (&consumerGroup{name: reader}).claim(transport.Topic{FullName: "%RETRY%a_b_c", Origin: from}, d) {
				owners = append(owners, reader)
			}
		}
		assert.ElementsMatch(t, c.owners, owners, name)
	}
}
