package pop

import (
	"cmp"
	"errors"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// round plans the pops that will share one entry. Each sees what those before it took.
type round struct {
	*Service
	now    int64
	grants []grant
	latest map[offsets.Key]int // into grants
}

// reading is one pop being filled.
type reading struct {
	*Request
	reply   Reply
	batches []protocol.PopBatch
	wanted  int
	work    int // of its filter, in all queues
}

func (r *round) plan(request *Request, buffer []byte) Reply {
	p := reading{Request: request, reply: Reply{Records: buffer}, wanted: int(request.MaxMessages)}
	p.reply.Header = protocol.PopResponse{PopTime: r.now, InvisibleMillis: request.InvisibleMillis, ReviveQueue: request.reviveQueue()}
	r.fixStart(request)
	var failure error
	for src := range request.sources() {
		failure = cmp.Or(r.visit(&p, src), failure)
	}
	if p.reply.Count == 0 && !p.reply.Again {
		p.reply.Err = failure // one bad queue does not hold up the others
	}
	p.reply.Again = p.reply.Again && p.reply.Count == 0
	p.reply.Header.SetBatches(p.batches)
	return p.reply
}

// fixStart gives a group that has never read the topic its start in every queue, whichever the pop asks for.
// A queue that has no offset after this appeared later, and is read from its oldest message.
func (r *round) fixStart(request *Request) {
	if len(r.grants) > 0 || r.offsets.HasRead(request.Group, request.Topic) {
		return
	}
	for id := range request.Queues {
		key := offsets.Key{Group: request.Group, Topic: request.Topic, Queue: id}
		bounds := r.env.Store.Bounds(queueID(key))
		start := max(bounds.Max-1, bounds.Min) // as Apache does, start with the last message
		if request.InitMode == protocol.PopFromMin || protocol.IsRetryTopic(key.Topic) || r.env.Store.Bounds(queueID(key)).HasFirstMessage() {
			start = bounds.Min
		}
		r.add(grant{key: key, next: start})
	}
}

func (r *round) add(g grant) {
	if r.latest == nil {
		r.latest = make(map[offsets.Key]int)
	}
	r.latest[g.key] = len(r.grants)
	r.grants = append(r.grants, g)
}

// changes ends the resets that the round starts from, and then makes its grants.
func (r *round) changes(deletions int64, sub subscription) (changes []store.Change) {
	for _, g := range r.grants {
		if g.from.Reset != 0 {
			changes = append(changes, r.offsets.Heard(g.key, g.from), unblockChange(g.key))
		}
	}
	return append(changes, grantChange(deletions, sub, r.grants))
}

// noteHolders follows the round's commit, and needs mu.
func (r *round) noteHolders() {
	for _, g := range r.grants {
		if q := r.queues[g.key]; q != nil && g.ordered {
			q.holder = g.client
		}
	}
}

// visit takes what it can from one queue.
func (r *round) visit(p *reading, src source) error {
	// Room comes first: the acknowledgement that unblocks an ordered queue also moves its offset.
	room, full := r.room(src.key, p.Request, r.now)
	at, known, taken := r.position(src)
	from := at.Offset
	bounds := r.env.Store.Bounds(queueID(src.key)) // after the offset, which a commit could otherwise take past it
	if !known && src.kind != protocol.PopOriginal && bounds.Max == 0 {
		return nil
	}
	if !known || from > bounds.Max {
		from, known = bounds.Min, false
	}
	if taken || known && from == bounds.Max {
		return nil
	}
	g := grant{
		key: src.key, next: from, popTime: r.now, due: r.env.After(p.InvisibleMillis), ordered: p.Ordered, attempt: p.AttemptID,
		from: at, client: p.Client,
	}
	var err error
	if room = min(room, p.wanted); room > 0 && from != bounds.Max && p.work < store.MaxMatchWork {
		err = r.read(p, src, &g, room, bounds.Min)
	} else if full {
		err = machine.Refuse(protocol.PollingFull, "group %s has %d unacknowledged messages from queue %d of %s, which is the limit",
			p.Group, MaxLeasesPerQueue, src.key.Queue, src.key.Topic)
	}
	p.reply.Header.Remaining += max(bounds.Max-g.next, 0)
	if !known || g.next != from {
		r.add(g)
	}
	return err
}

// position returns where the group reads next and whether that is recorded. Taken means that an ordered pop of this
// round has the queue.
func (r *round) position(src source) (at offsets.Position, known, taken bool) {
	if i, found := r.latest[src.key]; found {
		g := &r.grants[i]
		return offsets.Position{Offset: g.next}, true, g.ordered && len(g.messages) > 0
	}
	at, known = r.offsets.Position(src.key)
	return at, known, false
}

// read fills g from g.next on, and adds its messages to the reply.
func (r *round) read(p *reading, src source, g *grant, limit int, oldest int64) error {
	from, start := g.next, len(p.reply.Records)
	records, messages, err := r.readExpired(p, src, from, limit, oldest)
	var next int64
	if len(messages) > 0 {
		next = messages[len(messages)-1].offset + 1
	} else if err == nil {
		records, messages, next, err = r.readQueue(p, src, max(from, oldest), limit)
	}
	if err != nil {
		if !errors.As(err, new(*machine.Refusal)) {
			r.env.Logger.WithError(err).WithField("topic", src.key.Topic).WithField("queue", src.key.Queue).Error("a pop cannot read")
		}
		return err
	}
	if start > 0 && len(records) > p.MaxBytes {
		p.wanted = 0
		return nil
	}
	if from < oldest && next >= oldest {
		r.env.Logger.WithFields(logrus.Fields{"group": p.Group, "topic": src.key.Topic, "queue": src.key.Queue, "from": from, "to": oldest}).
			Warn("messages expired before the group popped them")
	}
	g.next, g.messages = next, messages
	if len(messages) == 0 {
		p.reply.Again = p.reply.Again || next != from
		return nil
	}

	batch := protocol.PopBatch{Source: src.kind, QueueID: src.key.Queue, StartOffset: messages[0].offset, Offsets: make([]int64, len(messages))}
	for i, m := range messages {
		batch.Offsets[i] = m.offset
	}
	if p.Ordered {
		batch.Repeats = r.countRepeats(g)
	}
	if src.kind != protocol.PopOriginal {
		records = presentRetries(records[:start], slices.Clone(records[start:]), p, batch)
	}
	p.reply.Records, p.batches = records, append(p.batches, batch)
	p.reply.Count += len(messages)
	if p.wanted -= len(messages); len(records) >= p.MaxBytes {
		p.wanted = 0
	}
	return nil
}

func (r *round) readQueue(p *reading, src source, from int64, limit int) (records []byte, messages []granted, next int64, err error) {
	allow := p.Allow
	if src.kind != protocol.PopOriginal {
		allow = p.AllowRetry
	}
	result, err := r.env.Store.Read(p.reply.Records, machine.OwnRetries(p.Group, store.ReadRequest{
		Queue: queueID(src.key), Offset: from, MaxMessages: limit, MaxBytes: p.MaxBytes - len(p.reply.Records),
		TagHashes: p.TagHashes, Match: p.Match, MatchCost: p.MatchCost, Allow: allow,
		Visit: func(offset, handle int64, _ []byte) {
			messages = append(slices.Grow(messages, limit-len(messages)), granted{offset: offset, handle: handle})
		},
	}))
	p.work += result.Work
	return result.Records, messages, result.Next, err
}

// readExpired reads the unacknowledged messages of an ordered pop that retention has taken from their queue.
func (r *round) readExpired(p *reading, src source, from int64, limit int, oldest int64) (records []byte, messages []granted, err error) {
	if !p.Ordered || from >= oldest {
		return nil, nil, nil
	}
	var expired []granted
	r.mu.Lock()
	if q := r.queues[src.key]; q != nil {
		for _, l := range q.batch {
			if !l.acked && l.offset >= from && l.offset < oldest {
				expired = append(expired, granted{offset: l.offset, handle: l.handle})
			}
		}
	}
	r.mu.Unlock()

	records = p.reply.Records
	for _, m := range expired {
		longer, err := r.env.Store.Lookup(records, m.handle)
		if err == nil && p.Allow != nil {
			err = p.Allow(longer[len(records):])
		}
		switch {
		case machine.Lost(err): // reported as expired
		case err != nil:
			return nil, nil, err
		case len(messages) == limit || len(messages) > 0 && len(longer) > p.MaxBytes:
			return records, messages, nil
		default:
			records, messages = longer, append(messages, m)
		}
	}
	return records, messages, nil
}

// countRepeats sets and returns the earlier deliveries of an ordered grant's messages. Repeating an attempt whose
// reply was lost is not a delivery, nor is one that was handed back unseen.
func (r *round) countRepeats(g *grant) []int32 {
	r.mu.Lock()
	defer r.mu.Unlock()
	q := r.queues[g.key]
	repeats := make([]int32, len(g.messages))
	for i := range g.messages {
		if l := q.inBatch(g.messages[i].offset); l != nil && g.from.Reset == 0 {
			repeats[i] = l.repeats
			if !l.suspended && (g.attempt == "" || g.attempt != q.attempt) {
				repeats[i]++
			}
			g.messages[i].repeats = repeats[i]
		}
	}
	return repeats
}

// presentRetries appends retried records under their original topic, each with the receipt that a client could no
// longer work out. One with no room for it keeps its retry topic, from which clients can.
func presentRetries(dst, records []byte, p *reading, batch protocol.PopBatch) []byte {
	receipt := protocol.Receipt{
		StartOffset: batch.StartOffset, PopTime: p.reply.Header.PopTime, InvisibleMillis: p.InvisibleMillis,
		Source: batch.Source, BrokerName: p.BrokerName, QueueID: batch.QueueID,
	}
	for len(records) > 0 {
		var record protocol.Record
		rest, err := record.Decode(records)
		if err != nil {
			return append(dst, records...)
		}
		receipt.Offset = record.QueueOffset
		if machine.SetProperties(&record, machine.Property{Name: protocol.PropPopReceipt, Value: receipt.String()}) {
			record.Topic = []byte(p.Topic)
		}
		dst, records = record.Append(dst), rest
	}
	return dst
}
