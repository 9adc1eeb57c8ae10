package producer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	idLength = 32
	// priorityVersion is 5.4.0, the first release with priority messages.
	priorityVersion = 493
	// maxPooledBuffer keeps one large message from pinning its memory in the pool.
	maxPooledBuffer = 64 << 10
)

// purpose is what the calling method adds to a message.
type purpose struct {
	oneway        bool
	inBatch       bool
	transactional bool
	awaitsReply   bool
	reply         bool
	replyTopic    []byte // what a reply's header names, in place of the topic that routes it
	system        []byte // more properties, in wire form
}

// outgoing is what one send request carries: a message, or a batch of them.
// Values are pooled with their buffers, so that a send allocates almost nothing.
type outgoing struct {
	sendSettings
	purpose

	message   *rocketmq.Message // a copy, and only if a hook or selector needs one
	topic     *topic
	key       string
	born      time.Time
	id        [idLength]byte
	body      []byte
	sysFlag   int32
	items     int  // of a batch, whose body is its encoded items; otherwise 0
	itemsSize int  // the sum of the items' storedSize
	hashed    bool // queue was picked by the hash of key
	// unbatchable is set for a delay or a priority. feature names the one that needs a broker of at least minVersion.
	unbatchable bool
	feature     string
	minVersion  int16

	receipt receipt

	hookCtx  context.Context
	hookInfo *rocketmq.SendInfo

	token             [idLength]byte
	properties        []byte
	ownBody           []byte
	request, response remoting.Command
}

func (p *DefaultProducer) newOutgoing(options []SendOption, why purpose) *outgoing {
	s := p.singles.Get().(*outgoing)
	s.purpose = why
	applyOptions(&s.sendSettings, options, SendOption.applyToSend)
	return s
}

// applyOptions leaves a nil option for encode to report.
func applyOptions[Option comparable](s *sendSettings, options []Option, apply func(Option, *sendSettings)) {
	var none Option
	for _, option := range options {
		if option == none {
			s.nilOption = true
		} else {
			apply(option, s)
		}
	}
}

// showsMessages reports whether the application's code is given each message. If not, a message can stay on its sender's stack.
func (p *DefaultProducer) showsMessages() bool { return p.hooks.BeforeSend != nil || p.selector != nil }

func (p *DefaultProducer) recycle(s *outgoing) {
	pool := &p.singles
	if s.items > 0 {
		pool = &p.batches
	} else if cap(s.ownBody) > maxPooledBuffer {
		s.ownBody = nil
	}
	properties, body, asked, answered := s.properties[:0], s.ownBody[:0], s.request.Fields, s.response.Fields
	*s = outgoing{}
	s.properties, s.ownBody, s.request.Fields, s.response.Fields = properties, body, asked, answered
	pool.Put(s)
}

// prepare is encode and then observe. After a nil return the caller must call finish.
func (p *DefaultProducer) prepare(ctx context.Context, s *outgoing, m *rocketmq.Message) error {
	if err := p.encode(s, m); err != nil {
		return err
	}
	return p.observe(ctx, s)
}

// encode checks a message, gives it an id and writes its properties. It does no I/O.
func (p *DefaultProducer) encode(s *outgoing, m *rocketmq.Message) (err error) {
	if s.nilOption {
		return errNilOption
	}
	if m == nil {
		return invalid("Message", "it is nil")
	}
	if s.topic, err = p.topic(m.Topic); err != nil {
		return invalid("Topic", "%v", err)
	}
	if err := p.validate(s, m); err != nil {
		return err
	}
	if p.showsMessages() {
		shown := *m
		s.message = &shown
	}
	s.born, s.key, s.body = time.Now(), m.ShardingKey, m.Body
	p.ids.Append(s.id[:0], s.born)

	out := append(s.properties, s.system...) //nolint:gocritic // It is assigned below.
	out = protocol.AppendProperty(out, protocol.PropUniqueKey, s.id[:])
	out = protocol.AppendProperty(out, protocol.PropTag, m.Tag)
	out = protocol.AppendProperty(out, protocol.PropKeys, strings.Join(m.Keys, protocol.KeySeparator))
	out = protocol.AppendProperty(out, protocol.PropInstanceID, string(p.in.Namespace()))
	out = protocol.AppendProperty(out, protocol.PropShardingKey, m.ShardingKey)
	if p.keyHash == ClientGoHash {
		out = protocol.AppendProperty(out, protocol.PropClientGoShardingKey, m.ShardingKey)
	}
	s.properties = out
	s.encodeTiming(m)
	return s.addProperties(m.Properties)
}

func (s *outgoing) encodeTiming(m *rocketmq.Message) {
	var name string
	var value int64
	// Times are rounded up, so that no message comes early.
	switch {
	case m.DelayLevel != 0:
		name, value = protocol.PropDelayLevel, int64(m.DelayLevel)
	case m.Delay != 0:
		name, value = protocol.PropTimerDelayMs, int64((m.Delay-1)/time.Millisecond)+1
		s.feature, s.minVersion = "Delay", protocol.Version500
	case !m.DeliverAt.IsZero():
		name, value = protocol.PropTimerDeliverMs, m.DeliverAt.Add(time.Millisecond-1).UnixMilli()
		s.feature, s.minVersion = "DeliverAt", protocol.Version500
	case m.Priority != 0:
		name, value = protocol.PropPriority, int64(max(m.Priority, 0))
		s.feature, s.minVersion = "Priority", priorityVersion
	default:
		return
	}
	s.unbatchable = true
	s.properties = protocol.AppendProperty(s.properties, name, strconv.FormatInt(value, 10))
}

func (s *outgoing) addProperties(properties map[string]string) error {
	for name, value := range properties {
		s.properties = protocol.AppendProperty(s.properties, name, value)
	}
	if size := len(s.properties); size > maxPropertiesSize {
		s.properties = nil
		return invalid("Properties", "with the tag and keys they take %d bytes; the limit is %d", size, maxPropertiesSize)
	}
	return nil
}

// observe calls the BeforeSend hook and adds the properties that it set.
func (p *DefaultProducer) observe(ctx context.Context, s *outgoing) error {
	if p.hooks.BeforeSend == nil {
		return nil
	}
	s.hookInfo = &rocketmq.SendInfo{Group: p.group, ID: string(s.id[:]), Message: s.message, Transactional: s.transactional}
	s.hookCtx = p.hooks.BeforeSend(ctx, s.hookInfo)
	added := s.hookInfo.Properties
	err := validateProperties(added)
	if err == nil && len(added) > 0 {
		for name := range added {
			if _, replaces := s.message.Properties[name]; replaces {
				s.properties = protocol.AppendPropertiesExcept(nil, s.properties, name)
			}
		}
		err = s.addProperties(added)
	}
	if err != nil {
		_, err = p.finish(s, fmt.Errorf("%w (after a BeforeSend hook added to them)", err))
	}
	return err
}

func (p *DefaultProducer) compresses(s *outgoing) bool {
	return p.compression != NoCompression && s.items == 0 && len(s.body) >= p.compressFrom
}

func (p *DefaultProducer) compress(s *outgoing) error {
	if !p.compresses(s) {
		return nil
	}
	packed, err := compress.Deflate(p.compression.codec(), s.body)
	if err == nil && len(packed) < len(s.body) {
		s.body = packed
		s.sysFlag |= int32(p.compression.codec())
	}
	return err
}

// receipt is the broker's answer to a send. Its slices point into the response, so they are valid until recycle.
type receipt struct {
	broker, addr string // of the last attempt
	attempts     int
	protocol.SendResponse
}

// finish makes the caller's result and calls the AfterSend hook.
func (p *DefaultProducer) finish(s *outgoing, err error) (Result, error) {
	r := &s.receipt
	// One string holds both ids.
	var text [idLength + protocol.MaxIDLength]byte
	ids := string(append(append(text[:0], s.id[:]...), r.OffsetIDs...))
	result := Result{ID: ids[:idLength]}
	var queue rocketmq.Queue
	if r.broker != "" {
		queue = rocketmq.Queue{Topic: s.topic.name, Broker: r.broker, ID: int(r.QueueID)}
	}
	if isStored(err) {
		result.OffsetID, result.Queue, result.Offset, result.RecallHandle = ids[idLength:], queue, r.QueueOffset, string(r.RecallHandle)
	}
	if s.hookInfo != nil {
		outcome := rocketmq.SendOutcome{
			Queue: queue, Offset: result.Offset, OffsetID: result.OffsetID,
			Address: r.addr, Region: string(r.Region), TraceOff: r.TraceOff,
			Attempts: r.attempts, Elapsed: time.Since(s.born), Err: err,
		}
		p.hooks.AfterSend(s.hookCtx, s.hookInfo, outcome)
	}
	return result, err
}

func isStored(err error) bool { return err == nil || errors.Is(err, rocketmq.ErrNotDurable) }
