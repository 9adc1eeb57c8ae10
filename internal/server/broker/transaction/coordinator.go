// Package transaction keeps half messages until their producer ends them, and asks about those that it does not.
//
// A half message is parked in the log and keeps one handle through all its checks. One entry both delivers it and
// closes its transaction, so it is settled once however many ends and crashes there are.
package transaction

import (
	"strconv"
	"sync"
	"time"
	"unique"

	"github.com/google/btree"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	// MaxOpen bounds the open transactions.
	MaxOpen = 1_000_000
	// MaxAge is when a transaction is given up even though no producer could be asked.
	MaxAge = 72 * time.Hour
)

// Rules are the broker's settings for checks.
type Rules struct {
	BrokerName string
	// Timeout is the time before the first check, and Interval that between checks.
	Timeout, Interval time.Duration
	MaxChecks         int
}

// Broker is what a Coordinator needs of its broker.
type Broker interface {
	TransactionRules() Rules
	// Producers returns a sender for each connection of a producer group that can take a request now, and that
	// may send to the topic: any account can join a group, and a check holds the message.
	Producers(group, topic string) []func(*remoting.Command) error
}

// Coordinator is the store's machine for transactions.
type Coordinator struct {
	env    *machine.Env
	broker Broker
	alarm  *machine.Alarm
	// lookedAt is when the alarm last looked for returned producers.
	lookedAt int64

	mu      sync.Mutex
	open    map[int64]*half
	ended   []ending // oldest first
	endings map[int64]outcome
	// The rest is derived, and belongs to this process.
	byWake          *btree.BTreeG[*half]
	withoutProducer map[origin]map[*half]struct{} // due, but no producer was there
}

// New returns a coordinator without transactions, which checks nothing until Start.
func New(env *machine.Env, broker Broker) *Coordinator {
	c := &Coordinator{env: env, broker: broker}
	c.alarm = machine.NewAlarm(env, "checking transactions", c.checkDue)
	c.reset()
	return c
}

func (c *Coordinator) reset() {
	c.open, c.ended, c.endings = make(map[int64]*half), nil, make(map[int64]outcome)
	c.byWake, c.withoutProducer = btree.NewG(32, wakeFirst), make(map[origin]map[*half]struct{})
}

func (c *Coordinator) Start() { c.alarm.Start() }
func (c *Coordinator) Stop()  { c.alarm.Stop() }

// Len returns the number of open transactions.
func (c *Coordinator) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.open)
}

// Begin makes entry park record as a half message. The caller encodes record afterwards.
func (c *Coordinator) Begin(record *protocol.Record, entry *store.Entry) error {
	group := string(protocol.Property(record.Properties, protocol.PropProducerGroup))
	if err := protocol.CheckGroup(group); err != nil {
		return machine.Refuse(protocol.MessageIllegal, "a half message needs its producer group in %s: %v", protocol.PropProducerGroup, err)
	}
	if c.Len() >= MaxOpen {
		return machine.Refuse(protocol.ServiceNotAvailable, "%d transactions are open, which is the limit", MaxOpen)
	}
	wait := c.broker.TransactionRules().Timeout
	// Like Apache, take anything but a number of seconds to mean the default.
	if n, err := strconv.ParseInt(string(protocol.Property(record.Properties, protocol.PropCheckImmunitySec)), 10, 32); err == nil && n >= 0 {
		wait = min(time.Duration(n)*time.Second, MaxAge)
	}
	topic := string(record.Topic)
	if !machine.SetProperties(record,
		machine.Property{Name: protocol.PropRealTopic, Value: topic},
		machine.Property{Name: protocol.PropRealQueueID, Value: strconv.Itoa(int(record.QueueID))},
		machine.Property{Name: protocol.PropTransactionID, Value: string(protocol.Property(record.Properties, protocol.PropUniqueKey))},
	) {
		return machine.Refuse(protocol.MessageIllegal, "the properties leave no room for those of a transaction; the limit is %d bytes", protocol.MaxPropertiesSize)
	}
	record.SysFlag &^= protocol.SysFlagTransactionMask
	entry.Parked = true
	entry.Changes = append(entry.Changes, beginChange(&half{
		group: unique.Make(group), topic: unique.Make(topic), began: c.env.Now(), due: c.env.After(wait.Milliseconds()),
	}))
	return nil
}

// End settles a transaction, and calls done, which must not block, with the answer. Repeating an end succeeds
// without effect. End reads from the store, so it does not belong on an event loop.
func (c *Coordinator) End(request *protocol.EndTransactionRequest, done func(error)) {
	var how outcome
	switch request.Outcome {
	case 0:
		done(nil)
		return
	case protocol.SysFlagCommit:
		how = committed
	case protocol.SysFlagRollback:
		how = rolledBack
	default:
		done(machine.Refuse(protocol.InvalidParameter, "commitOrRollback is %d: want 8, 12 or 0", request.Outcome))
		return
	}
	handle := request.LogOffset
	h, isOpen := c.find(handle)
	if isOpen && h.group.Value() != request.ProducerGroup {
		done(machine.Refuse(protocol.SystemError, "the transaction at log offset %d belongs to another producer group than %q", handle, request.ProducerGroup))
		return
	}
	finish := func(err error) { done(c.answer(handle, how, err)) }
	if !isOpen {
		finish(machine.ErrObsolete)
		return
	}
	entry := c.settlement(handle, how)
	if how == committed {
		record, err := c.load(&h)
		if err != nil {
			finish(err)
			return
		}
		record.SysFlag |= protocol.SysFlagCommit
		record.PreparedOffset = handle
		record.QueueID = c.env.QueueFor(h.topic.Value(), record.QueueID)
		entry.Record = record.Append(make([]byte, 0, record.Size()))
	}
	c.env.Append(entry, finish)
}

// answer explains a failed end by what has become of the transaction.
func (c *Coordinator) answer(handle int64, wanted outcome, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch how, remembered := c.endings[handle]; {
	case err == nil || how == wanted:
		return nil
	case remembered:
		return machine.Refuse(protocol.IllegalOperation, "the transaction at log offset %d is already %v", handle, how)
	case c.open[handle] == nil:
		return machine.Refuse(protocol.SystemError, "no transaction is open at log offset %d", handle)
	}
	return err
}

func (c *Coordinator) find(handle int64) (h half, isOpen bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.open[handle]; h != nil {
		return *h, true
	}
	return h, false
}

// load reads a half message and notes in it how often it was checked.
func (c *Coordinator) load(h *half) (protocol.Record, error) {
	record, err := c.env.Load(h.handle)
	if err == nil && h.checks > 0 {
		machine.SetProperties(&record, machine.Property{Name: protocol.PropCheckTimes, Value: strconv.FormatInt(h.checks, 10)})
	}
	return record, err
}

// settlement returns the entry that closes a transaction if it is still open.
func (c *Coordinator) settlement(handle int64, how outcome) store.Entry {
	return store.Entry{
		Changes: []store.Change{settleChange(handle, how)},
		Guard: store.Guard{Key: "transaction/" + strconv.FormatInt(handle, 36), Check: func() error {
			if _, isOpen := c.find(handle); !isOpen {
				return machine.ErrObsolete
			}
			return nil
		}},
	}
}
