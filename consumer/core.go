package consumer

import (
	"errors"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// core is what every kind of consumer has.
type core struct {
	settings
	client    *rocketmq.Client
	in        *instance.MQClientInstance
	hooks     *rocketmq.Hooks
	group     string
	wireGroup string
	owner     workpool.Owner
	reader    *fetch.Reader
	logLimit  logLimit
	life      lifetime
	// groupSettings are those that an operator has stored on the brokers.
	groupSettings *group.Settings
}

// coreFor applies the options of one kind of consumer.
func coreFor[O any](client *rocketmq.Client, group string, options []O, apply func(O, *settings)) (*core, error) {
	s := defaultSettings()
	for _, o := range options {
		if any(o) == nil {
			return nil, errors.New("consumer: an option is nil")
		}
		apply(o, &s)
	}
	return newCore(client, group, s)
}

func newCore(c *rocketmq.Client, name string, s settings) (*core, error) {
	if c == nil {
		return nil, errors.New("consumer: the client is nil")
	}
	in := convert.Instance(c)
	wireGroup := in.Namespace().Wrap(name)
	if err := protocol.CheckGroup(wireGroup); err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	if err := s.validate(); err != nil {
		return nil, err
	}
	if s.allocator == nil {
		s.allocator = AllocateAverage()
	}
	switch s.offsetStore.(type) {
	case nil:
		if s.broadcast {
			s.offsetStore = NewMemoryOffsetStore()
		} else {
			s.offsetStore = NewBrokerOffsetStore(c)
		}
	case *BrokerOffsetStore: // A starter must be able to recognise it.
	default:
		s.offsetStore = guardedStore{s.offsetStore}
	}
	return &core{
		settings: s, client: c, in: in, hooks: convert.Hooks(c), group: name, wireGroup: wireGroup,
		owner: workpool.Owner{Client: in.ClientID(), Group: name}, reader: fetch.NewReader(in, name), groupSettings: group.NewSettings(in, name),
	}, nil
}

func (c *core) wireQueue(q rocketmq.Queue) protocol.Queue {
	return convert.WireQueue(c.in.Namespace(), q)
}
