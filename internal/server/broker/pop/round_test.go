package pop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestAnOrderedPopThatRacesTheLastAckRepeatsNothing(t *testing.T) {
	t.Parallel()
	log, err := store.Open(store.Options{Dir: "/data", FS: memfs.NewMem()})
	require.NoError(t, err)
	defer log.Close()
	_, err = log.Commit(t.Context(), store.Entry{Record: (&protocol.Record{Topic: []byte("t")}).Append(nil)})
	require.NoError(t, err)
	s := New(&machine.Env{Store: log, Clock: clock.Real()}, nil, offsets.NewTable())
	key := offsets.Key{Group: "g", Topic: "t"}
	s.applyGrant("t", grant{key: key, next: 1, popTime: 1, due: machine.Never, ordered: true, messages: []granted{{}}})

	// The pop gets as far as it can while the acknowledgement is being applied.
	s.mu.Lock()
	planned := make(chan Reply)
	go func() {
		request := Request{Queues: 1, MaxBytes: 1 << 20, PopRequest: protocol.PopRequest{Group: "g", Topic: "t", MaxMessages: 1, Ordered: true}}
		planned <- (&round{Service: s, now: s.env.Now()}).plan(&request, nil)
	}()
	time.Sleep(20 * time.Millisecond) // too short a wait can only hide the fault
	s.applyRelease(deliveryID{key: key, popTime: 1})
	s.mu.Unlock()
	require.Zero(t, (<-planned).Count)
}
