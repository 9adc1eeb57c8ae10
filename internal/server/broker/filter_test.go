package broker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func TestFiltersAreBoundedByBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.send("orders", 0, "x", "n", "0")
	tags := strings.Repeat(",'t'", 8000)
	pull := func(n int) *remoting.Command {
		return pullRequest(filtered(pullHeader("orders", 0, 0), "SQL92", fmt.Sprintf("n <= %d OR TAGS IN ('t'%s)", n, tags)))
	}
	n := 0
	for ; receive(t, r.begin(pull(n))).Code == protocol.Success; n++ {
		require.Less(t, n, 200, "nothing limits the filters")
	}
	r.expect(protocol.Success, pull(0))
	r.broker.services.filters.expire(time.Now())
	r.refused(protocol.SystemBusy, "the filters in use", pull(n))

	r.broker.services.filters.expire(time.Now().Add(maxHold + time.Second))
	r.expect(protocol.Success, pull(n))
}
