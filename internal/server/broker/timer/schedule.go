// Package timer holds back messages that have a delay level or a delivery time, and recalls them.
//
// A waiting message is parked in the log. When it is due, one entry both appends it to its queue and removes its
// timer, so it fires exactly once whenever the broker crashes.
package timer

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strconv"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// MaxPending bounds the waiting messages, each of which takes about 16 bytes of memory.
const MaxPending = 10_000_000

// Schedule is the store's machine for waiting messages.
type Schedule struct {
	env   *machine.Env
	alarm *machine.Alarm

	mu      sync.Mutex
	pending timerSet
	topics  topicTable
}

// New returns an empty schedule that fires nothing until Start.
func New(env *machine.Env) *Schedule {
	s := &Schedule{env: env}
	s.reset()
	s.alarm = machine.NewAlarm(env, "delivering delayed messages", s.fire)
	return s
}

func (s *Schedule) reset() {
	s.pending, s.topics = newTimerSet(), topicTable{numbers: make(map[string]int)}
}

// frozen returns the present timers, for work that Apply should not wait for.
func (s *Schedule) frozen() *timerSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pending.clone()
}

func (s *Schedule) Start() { s.alarm.Start() }
func (s *Schedule) Stop()  { s.alarm.Stop() }

// Len returns the number of waiting messages.
func (s *Schedule) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pending.len
}

// Waiting returns the number of messages that wait to be stored in a topic.
func (s *Schedule) Waiting(topic string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if number, found := s.topics.numbers[topic]; found {
		return s.topics.counts[number]
	}
	return 0
}

// StillWaiting returns those of some parked records that wait here, each with its due time in TIMER_OUT_MS.
func (s *Schedule) StillWaiting(parked [][]byte) (waiting [][]byte) {
	if len(parked) == 0 {
		return nil
	}
	byHandle := make(map[int64]*protocol.Record, len(parked))
	for _, data := range parked {
		record := new(protocol.Record)
		if _, err := record.Decode(data); err == nil {
			byHandle[record.LogOffset] = record
		}
	}
	s.frozen().all(func(t timer) bool {
		if record := byHandle[t.handle]; record != nil {
			machine.SetProperties(record, machine.Property{Name: protocol.PropTimerOutMs, Value: strconv.FormatInt(t.due, 10)})
			waiting = append(waiting, record.Append(nil))
		}
		return len(waiting) < len(byHandle)
	})
	return waiting
}

// Hold makes entry park record if its properties ask for a delay, and returns the handle that recalls it, if any.
// The caller encodes record afterwards.
func (s *Schedule) Hold(record *protocol.Record, entry *store.Entry, rules Rules) (recallHandle string, err error) {
	due, isTimer, err := s.dueTime(record.Properties, rules)
	if err != nil || due == atOnce {
		return "", err
	}
	if s.Len() >= MaxPending {
		return "", machine.Refuse(protocol.ServiceNotAvailable, "%d delayed messages are waiting, which is the limit", MaxPending)
	}
	topic := string(record.Topic)
	out := machine.Property{Name: protocol.PropTimerOutMs, Value: string(protocol.Property(record.Properties, protocol.PropTimerOutMs))}
	if isTimer {
		out.Value = strconv.FormatInt(due, 10)
	}
	if !machine.SetProperties(record, out,
		machine.Property{Name: protocol.PropRealTopic, Value: topic},
		machine.Property{Name: protocol.PropRealQueueID, Value: strconv.Itoa(int(record.QueueID))},
	) {
		return "", machine.Refuse(protocol.MessageIllegal, "the properties leave no room for those of a delay; the limit is %d bytes", protocol.MaxPropertiesSize)
	}
	var key uint64
	if id := protocol.Property(record.Properties, protocol.PropUniqueKey); isTimer && len(id) > 0 {
		handle := protocol.RecallHandle{Topic: topic, BrokerName: rules.BrokerName, DueTime: due, UniqueKey: string(id)}
		key, recallHandle = recallKey(handle), handle.String()
	}
	entry.Parked = true
	entry.Changes = append(entry.Changes, addChange(topic, due, key))
	return recallHandle, nil
}

func recallKey(h protocol.RecallHandle) uint64 {
	sum := sha256.Sum256(store.NewEncoder(version).Text(h.Topic).Text(h.UniqueKey).Int(h.DueTime))
	return binary.BigEndian.Uint64(sum[:]) | 1
}

// Recall cancels the messages that handle names. Nil means that none of them will be delivered. Until their time it
// may be repeated.
func (s *Schedule) Recall(ctx context.Context, handle protocol.RecallHandle) error {
	tooLate := machine.Refuse(protocol.IllegalOperation, "recall failed: the message's delivery time has passed")
	var batch store.Batch
	for _, t := range s.frozen().withKey(handle.DueTime, recallKey(handle)) {
		batch.Add(s.removal(t))
	}
	early := s.env.Now() < handle.DueTime // so nothing had fired when the timers were listed
	if batch.Len() == 0 && !early {
		return tooLate
	}
	if err := s.env.Commit(ctx, &batch); err != nil {
		return err
	}
	for i := range batch.Len() {
		switch err := batch.Result(i).Err; {
		case errors.Is(err, store.ErrConflict):
			return err
		case err != nil && s.env.Now() >= handle.DueTime:
			return tooLate
		}
	}
	return nil
}

// removal returns the entry that removes t if it is still pending.
func (s *Schedule) removal(t place) store.Entry {
	return store.Entry{
		Changes: []store.Change{removeChange(t)},
		Guard: store.Guard{Key: "timer/" + strconv.FormatInt(t.handle, 36), Check: func() error {
			s.mu.Lock()
			defer s.mu.Unlock()
			if !s.pending.has(t) {
				return machine.ErrObsolete
			}
			return nil
		}},
	}
}

func (s *Schedule) fire(ctx context.Context, now int64) (next int64, err error) {
	type dueTimer struct {
		place
		topic string
	}
	var due []dueTimer
	next = machine.Never
	s.mu.Lock()
	s.pending.all(func(t timer) bool {
		if t.due > now {
			next = t.due
			return false
		}
		due = append(due, dueTimer{t.place, s.topics.names[t.topic]})
		return len(due) < machine.RoundEntries
	})
	s.mu.Unlock()
	if len(due) == 0 {
		return next, nil
	}

	var batch store.Batch
	var record []byte
	for _, t := range due {
		entry := s.removal(t.place)
		record, err = s.env.Store.Lookup(record[:0], t.handle)
		switch {
		case err == nil:
			queueID := record[protocol.RecordQueueIDAt:]
			binary.BigEndian.PutUint32(queueID, uint32(s.env.QueueFor(t.topic, int32(binary.BigEndian.Uint32(queueID)))))
			entry.Record = record
		case !machine.Lost(err):
			return now, errors.Join(err, s.env.Commit(ctx, &batch))
		case entry.Guard.Check() == nil:
			s.env.Logger.WithError(err).WithField("topic", t.topic).WithField("logOffset", t.handle).
				Error("a delayed message cannot be read and is lost")
		}
		if batch.Add(entry); batch.Size() >= machine.RoundBytes {
			break
		}
	}
	return now, s.env.Commit(ctx, &batch)
}
