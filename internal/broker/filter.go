package broker

import (
	"context"
	"strings"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/sql92"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	// maxTagExpression bounds a list of tags, in bytes. Package sql92 has its own limits.
	maxTagExpression = 32 << 10
	maxCachedFilters = 1024
)

// filter is a subscription in the terms of store.ReadRequest. The zero value passes every message.
type filter struct {
	tagHashes []int32
	match     func(record []byte) bool
}

type filterKey struct {
	sql        bool
	expression string
}

// filterCache spares each pull the compiling of its expression.
type filterCache struct {
	mu       sync.RWMutex
	compiled map[filterKey]filter
}

// compileFilter refuses an expression that does not compile, where Apache's pull would deliver everything.
func (b *Broker) compileFilter(expressionType, expression string) (filter, error) {
	key := filterKey{expressionType == protocol.ExpressionSQL92, expression}
	switch {
	case !key.sql && expressionType != "" && expressionType != protocol.ExpressionTag:
		return filter{}, refuse(protocol.FilterParseFailed, "the filter type %.40q is neither TAG nor SQL92", expressionType)
	case key.sql && !b.config().PropertyFilter:
		return filter{}, refuse(protocol.SystemError, "the broker does not support SQL92 filters: set enablePropertyFilter=true")
	case !key.sql && (expression == "" || expression == protocol.AllTags):
		return filter{}, nil
	}
	return b.filters.get(key)
}

func (c *filterCache) get(key filterKey) (filter, error) {
	c.mu.RLock()
	f, found := c.compiled[key]
	c.mu.RUnlock()
	if found {
		return f, nil
	}
	key.expression = strings.Clone(key.expression) // it may be a small part of a large header
	f, err := key.compile()
	if err != nil {
		return f, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.compiled == nil || len(c.compiled) >= maxCachedFilters {
		c.compiled = make(map[filterKey]filter)
	}
	c.compiled[key] = f
	return f, nil
}

func (key filterKey) compile() (f filter, err error) {
	if key.sql {
		expression, err := sql92.Compile(key.expression)
		if err != nil {
			return f, refuse(protocol.FilterParseFailed, "%v", err)
		}
		return filter{match: func(record []byte) bool { return matchesSQL(expression, record) }}, nil
	}
	if len(key.expression) > maxTagExpression {
		return f, refuse(protocol.FilterParseFailed, "the tags take %d bytes; the limit is %d", len(key.expression), maxTagExpression)
	}
	// A heartbeat's own hashes are not used, because rocketmq-client-go gets those of non-ASCII tags wrong.
	for _, tag := range protocol.ParseTags(key.expression) {
		f.tagHashes = append(f.tagHashes, protocol.JavaHash(tag))
	}
	return f, nil
}

// matchesSQL passes a record that it cannot read, so that the consumer reports it rather than never seeing it.
func matchesSQL(expression *sql92.Expression, encoded []byte) bool {
	var record protocol.Record
	if _, err := record.Decode(encoded); err != nil {
		return true
	}
	properties := string(record.Properties)
	return expression.Matches(func(name string) (string, bool) {
		value := protocol.Property(properties, name)
		return value, value != ""
	})
}

func (b *Broker) checkFilter(_ context.Context, body *protocol.CheckFilter) (*remoting.Command, error) {
	_, err := b.compileFilter(body.Subscription.ExpressionType, body.Subscription.Expression)
	return success(), err
}
