package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// ErrMoreMatches is the cause of a [Failure] whose broker holds more messages with a key than one search returns.
var ErrMoreMatches = errors.New("more messages match than a search returns")

const (
	// What one search keeps of a broker's matches.
	maxMatches    = 1024
	maxMatchBytes = 64 << 20
	// No broker says that it has cut an answer short. One of this many messages or bytes may be.
	fullPage      = 64
	fullPageBytes = 1 << 20
	// indexResolution is how much earlier than its store time Apache's index may list a message.
	indexResolution = time.Second
)

// searchTerm is a message id or a key.
type searchTerm struct{ text, index string }

func byID(id string) searchTerm   { return searchTerm{id, "U"} }
func byKey(key string) searchTerm { return searchTerm{key, "K"} }

// matches checks an answer again, because an index holds only hashes.
func (t searchTerm) matches(d *rocketmq.Delivery) bool {
	if t == byID(t.text) {
		return d.ID == t.text
	}
	return slices.Contains(d.Keys, t.text)
}

// matchSet is what a search has found on one broker, by log offset.
type matchSet struct {
	found map[int64]*rocketmq.Delivery
	bytes int
}

func (m *matchSet) add(d *rocketmq.Delivery) {
	if at := origin.Of(d).CommitLogOffset; m.found[at] == nil {
		own := *d
		own.Body = slices.Clone(d.Body) // or it would keep its whole page in memory
		m.found[at], m.bytes = &own, m.bytes+len(d.Body)
	}
}

func (m *matchSet) overflows() bool { return len(m.found) > maxMatches || m.bytes > maxMatchBytes }

// search pages backwards in time through a broker's index, and returns the matches in the order of its log.
func (a *Admin) search(ctx context.Context, b Broker, wireTopic string, term searchTerm) ([]*rocketmq.Delivery, error) {
	m := matchSet{found: map[int64]*rocketmq.Delivery{}}
	var err error
	for end, more := int64(math.MaxInt64), true; more && err == nil && !m.overflows(); {
		end, more, err = a.searchPage(ctx, b, wireTopic, term, end, &m)
	}
	var found []*rocketmq.Delivery
	for _, at := range slices.Sorted(maps.Keys(m.found)) {
		found = append(found, m.found[at])
	}
	if m.overflows() {
		found = found[max(len(found)-maxMatches, 0):]
		err = cmp.Or(err, fmt.Errorf("%w: this has %d of the newest; list the others by time", ErrMoreMatches, len(found)))
	}
	return found, err
}

// searchPage adds the newest matches up to a time, and returns the time to go on from.
func (a *Admin) searchPage(ctx context.Context, b Broker, wireTopic string, term searchTerm, end int64, m *matchSet) (next int64, more bool, _ error) {
	header := &protocol.QueryByKeyRequest{Topic: wireTopic, Key: term.text, IndexType: term.index, MaxMessages: maxMatches, EndTime: end}
	response, err := a.do(ctx, b.Address, protocol.ReqQueryByKey, header, nil)
	if hasCode(err, protocol.QueryNotFound) {
		return 0, false, nil
	} else if err != nil {
		return 0, false, err
	}
	page, err := a.decode(b, response.Body)
	next = end
	for _, d := range page {
		// The bundled broker's waiting messages keep their own topic.
		if next = min(next, d.StoredAt.UnixMilli()); term.matches(d) && (origin.Of(d).Topic == wireTopic || wireTopic == protocol.TimerTopic) {
			m.add(d)
		}
	}
	if err != nil || len(page) < fullPage && len(response.Body) < fullPageBytes {
		return 0, false, err
	}
	if next < end {
		return next, true, nil
	}
	// The whole page is of one moment, so the index would give it again. The queues have the rest of that moment.
	from := end - indexResolution.Milliseconds()
	return from - 1, true, a.searchQueues(ctx, b, wireTopic, term, time.UnixMilli(from), time.UnixMilli(end).Add(indexResolution), m)
}

func (a *Admin) searchQueues(ctx context.Context, b Broker, wireTopic string, term searchTerm, from, to time.Time, m *matchSet) error {
	ranges, err := a.queueRanges(ctx, b, wireTopic, 0)
	if hasCode(err, protocol.TopicNotExist) {
		return nil // the bundled broker's timers, which are in no queue
	}
	for _, r := range ranges {
		start, err := a.locate(ctx, b, r, AtTime(from))
		if err != nil {
			return err
		}
		for d, err := range a.read(ctx, b, convert.WireQueue(a.ns, r.Queue), start, r.MaxOffset) {
			if err != nil || m.overflows() {
				return err
			}
			if d.StoredAt.After(to) {
				break
			}
			if term.matches(d) {
				m.add(d)
			}
		}
	}
	return err
}
