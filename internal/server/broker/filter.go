package broker

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/sql92"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	// maxTagExpression bounds a list of tags, in bytes. Package sql92 has its own limits.
	maxTagExpression = 32 << 10
	// maxFilterBytes bounds the memory of all filters. Each costs filterOverhead besides its expression.
	maxFilterBytes = 256 << 20
	filterOverhead = 1 << 10
)

// filter is a subscription in the terms of store.ReadRequest. The zero value passes every message.
type filter struct {
	tagHashes []int32
	match     func(record []byte) bool
	cost      func(record []byte) int
	size      int // an estimate, in bytes
}

type filterKey struct {
	sql        bool
	expression string
}

// filterCache compiles each expression once. It keeps a filter for as long as a request can be
// parked with it, so requests share one copy and its limit bounds what they hold.
type filterCache struct {
	catalog *catalog

	mu       sync.RWMutex
	compiled map[filterKey]*cachedFilter
	bytes    int
}

type cachedFilter struct {
	filter
	lastUsed atomic.Int64 // Unix nanoseconds
}

// lookup refuses an expression that does not compile, where Apache's pull would deliver everything.
func (c *filterCache) lookup(expressionType, expression string) (filter, error) {
	key := filterKey{expressionType == protocol.ExpressionSQL92, expression}
	switch {
	case !key.sql && expressionType != "" && expressionType != protocol.ExpressionTag:
		return filter{}, refuse(protocol.FilterParseFailed, "the filter type %.40q is neither TAG nor SQL92", expressionType)
	case key.sql && !c.catalog.config().PropertyFilter:
		return filter{}, refuse(protocol.SystemError, "the broker does not support SQL92 filters: set enablePropertyFilter=true")
	case !key.sql && (expression == "" || expression == protocol.AllTags):
		return filter{}, nil
	}
	return c.get(key)
}

func (c *filterCache) get(key filterKey) (filter, error) {
	c.mu.RLock()
	cached := c.compiled[key]
	if cached != nil {
		cached.lastUsed.Store(time.Now().UnixNano())
	}
	c.mu.RUnlock()
	if cached != nil {
		return cached.filter, nil
	}
	key.expression = strings.Clone(key.expression) // it may be a small part of a large header
	f, err := key.compile()
	if err != nil {
		return f, err
	}
	return c.add(key, f)
}

func (c *filterCache) add(key filterKey, f filter) (filter, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if raced := c.compiled[key]; raced != nil {
		return raced.filter, nil
	}
	if c.bytes+f.size > maxFilterBytes {
		return filter{}, refuse(protocol.SystemBusy, "the filters in use take their limit of %d MiB: try again, or use fewer different ones", maxFilterBytes>>20)
	}
	if c.compiled == nil {
		c.compiled = make(map[filterKey]*cachedFilter)
	}
	cached := &cachedFilter{filter: f}
	cached.lastUsed.Store(time.Now().UnixNano())
	c.compiled[key] = cached
	c.bytes += f.size
	return f, nil
}

// expire forgets the filters that no parked request can still hold.
func (c *filterCache) expire(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	oldest := now.Add(-maxHold).UnixNano()
	for key, cached := range c.compiled {
		if cached.lastUsed.Load() < oldest {
			c.bytes -= cached.size
			delete(c.compiled, key)
		}
	}
}

func (key filterKey) compile() (f filter, err error) {
	if key.sql {
		expression, err := sql92.Compile(key.expression)
		if err != nil {
			return f, refuse(protocol.FilterParseFailed, "%v", err)
		}
		f.match, f.size = func(record []byte) bool { return matchesSQL(expression, record) }, filterOverhead+expression.Size()
		f.cost = func(record []byte) int { return expression.Cost(min(len(record), protocol.MaxPropertiesSize)) }
		return f, nil
	}
	if len(key.expression) > maxTagExpression {
		return f, refuse(protocol.FilterParseFailed, "the tags take %d bytes; the limit is %d", len(key.expression), maxTagExpression)
	}
	// A heartbeat's own hashes are not used, because rocketmq-client-go gets those of non-ASCII tags wrong.
	for _, tag := range protocol.ParseTags(key.expression) {
		f.tagHashes = append(f.tagHashes, protocol.JavaHash(tag))
	}
	slices.Sort(f.tagHashes)
	f.size = filterOverhead + len(key.expression) + 4*cap(f.tagHashes)
	return f, nil
}

// matchesSQL passes a record that it cannot read, so that the consumer reports it rather than never seeing it.
func matchesSQL(expression *sql92.Expression, encoded []byte) bool {
	var record protocol.Record
	if _, err := record.Decode(encoded); err != nil {
		return true
	}
	finder := propertyFinder{text: string(record.Properties)}
	return expression.Matches(finder.find)
}

// propertyFinder searches the text for the few names of a usual filter, and indexes it for more.
type propertyFinder struct {
	text     string
	searches int
	index    map[string]string
}

func (p *propertyFinder) find(name string) (value string, found bool) {
	const maxSearches = 8
	if p.searches++; p.searches <= maxSearches {
		value = protocol.Property(p.text, name)
		return value, value != ""
	}
	if p.index == nil {
		p.index = make(map[string]string, strings.Count(p.text, "\x02")+1)
		maps.Insert(p.index, protocol.Properties(p.text))
	}
	value, found = p.index[name]
	return value, found
}

func (c *filterCache) check(_ context.Context, body *protocol.CheckFilter) (*remoting.Command, error) {
	_, err := c.lookup(body.Subscription.ExpressionType, body.Subscription.Expression)
	return success(), err
}
