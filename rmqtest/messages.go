package rmqtest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Messages returns what the running brokers have stored in a topic, by time of storing and in order
// within each queue. A delayed message counts once it is due, and a transaction's once it is committed.
func (c *Cluster) Messages(topic string) []*rocketmq.Delivery {
	c.t.Helper()
	queues, err := c.shared.queuesOf(topic)
	c.must(err)
	messages, err := c.shared.read(queues)
	c.must(err)
	return messages
}

// DeadLetters returns the messages that a consumer group has given up on.
func (c *Cluster) DeadLetters(group string) []*rocketmq.Delivery {
	c.t.Helper()
	return c.Messages(protocol.DeadLetterTopic(group))
}

// WaitForMessages waits until a topic holds at least n messages, and returns them all.
func (c *Cluster) WaitForMessages(topic string, n int) []*rocketmq.Delivery {
	c.t.Helper()
	c.await(fmt.Sprintf("%d messages in %q", n, topic), func() error { return c.shared.holds(topic, n) })
	return c.Messages(topic)
}

// WaitForDeadLetters waits until a consumer group has given up on at least n messages, and returns
// them all. It does not move the clock: see [Cluster.AdvanceUntil] for skipping the retries' delays.
func (c *Cluster) WaitForDeadLetters(group string, n int) []*rocketmq.Delivery {
	c.t.Helper()
	c.await(fmt.Sprintf("%d dead letters of %q", n, group), func() error {
		err := c.shared.holds(protocol.DeadLetterTopic(group), n)
		if err != nil {
			err = seen(func() string { return c.shared.describeRetries(group) })
		}
		return err
	})
	return c.DeadLetters(group)
}

// WaitForGroup waits until a consumer group has committed everything in a topic. A message
// that it handed back for a retry counts as done, and a popped one once it is acknowledged or its lease has
// ended: see [Cluster.Advance]. Broadcasting groups commit nothing here.
func (c *Cluster) WaitForGroup(group, topic string) {
	c.t.Helper()
	c.await(fmt.Sprintf("%q to catch up with %q", group, topic), func() error { return c.shared.caughtUp(group, topic) })
}

// seen is an error whose text is costly, and is wanted only for the last look of a failed wait.
type seen func() string

func (s seen) Error() string { return s() }

// storedQueue is a queue on a running broker.
type storedQueue struct {
	protocol.Queue
	protocol.QueueRange
	node *node
}

func (s *Shared) queuesOf(topic string) (queues []storedQueue, err error) {
	for _, n := range s.masters() {
		offsets, err := fetch[protocol.TopicOffsets](s, n, protocol.ReqTopicOffsets, &protocol.TopicRequest{Topic: topic})
		if err != nil && !errors.Is(err, &remoting.ResponseError{Code: protocol.TopicNotExist}) {
			return nil, err
		}
		for queue, span := range offsets.Queues {
			queues = append(queues, storedQueue{queue, span, n})
		}
	}
	slices.SortFunc(queues, func(a, b storedQueue) int { return a.Compare(b.Queue) })
	return queues, nil
}

func count(queues []storedQueue) (n int) {
	for _, q := range queues {
		n += int(q.MaxOffset - q.MinOffset)
	}
	return n
}

func (s *Shared) read(queues []storedQueue) (messages []*rocketmq.Delivery, err error) {
	for _, q := range queues {
		for offset := q.MinOffset; offset < q.MaxOffset; {
			var batch []rocketmq.Delivery
			if batch, offset, err = s.pull(q, offset); err != nil {
				return nil, fmt.Errorf("read %v: %w", q.Queue, err)
			}
			for i := range batch {
				messages = append(messages, &batch[i])
			}
		}
	}
	slices.SortStableFunc(messages, func(a, b *rocketmq.Delivery) int { return a.StoredAt.Compare(b.StoredAt) })
	return messages, nil
}

func (s *Shared) pull(q storedQueue, offset int64) (batch []rocketmq.Delivery, next int64, err error) {
	response, err := s.call(q.node, protocol.ReqPull, &protocol.PullRequest{
		Group: protocol.ToolsConsumerGroup, Topic: q.Topic, QueueID: q.ID, Offset: offset, MaxMessages: 1024,
		SysFlag: protocol.PullFlagExpression, Expression: protocol.AllTags, ExpressionType: protocol.ExpressionTag,
	})
	var header protocol.PullResponse
	if err == nil {
		err = protocol.DecodeHeader(response, &header)
	}
	if err == nil {
		batch, err = convert.Deliveries("", q.BrokerName, response.Body)
	}
	return batch, header.NextOffset, err
}

func (s *Shared) holds(topic string, n int) error {
	queues, err := s.queuesOf(topic)
	if err != nil || count(queues) >= n {
		return err
	}
	return seen(func() string { return s.describe(queues) })
}

func (s *Shared) describe(queues []storedQueue) string {
	const shown = 5
	if len(queues) == 0 {
		return "no running broker has the topic" + s.describeStopped()
	}
	text := fmt.Sprintf("it holds %d", count(queues))
	messages, _ := s.read(queues) // the count is the main thing
	for _, m := range messages[:min(shown, len(messages))] {
		text += fmt.Sprintf("\n\t%v at %d: tag %q, body %.60q", m.Queue, m.Offset, m.Tag, m.Body)
	}
	if len(messages) > shown {
		text += "\n\t..."
	}
	return text + s.describeStopped()
}

func (s *Shared) describeRetries(group string) string {
	dead, err := s.queuesOf(protocol.DeadLetterTopic(group))
	retries, retriesErr := s.queuesOf(protocol.RetryTopic(group))
	if err := errors.Join(err, retriesErr); err != nil {
		return err.Error()
	}
	return fmt.Sprintf("it has %d, and %d messages have come due in its retry topic (later retries wait for the clock: see AdvanceUntil)%s",
		count(dead), count(retries), s.describeStopped())
}

func (s *Shared) describeStopped() (text string) {
	for _, n := range s.allBrokers() {
		if !n.isRunning() {
			text += "\n\t" + n.name + " is not running"
		}
	}
	return text
}

func (s *Shared) caughtUp(group, topic string) error {
	queues, err := s.queuesOf(topic)
	if err != nil {
		return err
	}
	if len(queues) == 0 {
		return errors.New(s.describe(nil))
	}
	committed := make(protocol.QueueMap[protocol.QueueProgress])
	for _, n := range s.masters() {
		progress, err := fetch[protocol.GroupProgress](s, n, protocol.ReqGroupProgress, &protocol.GroupProgressRequest{Group: group, Topic: topic})
		if err != nil {
			return err
		}
		maps.Copy(committed, progress.Queues)
	}
	var behind []string
	for _, q := range queues {
		if at := max(committed[q.Queue].Committed, q.MinOffset); at < q.MaxOffset {
			behind = append(behind, fmt.Sprintf("%v: committed %d of %d", q.Queue, at, q.MaxOffset))
		}
		lent, err := q.node.lent(group, q.Queue)
		if err != nil {
			return err
		}
		if lent > 0 {
			behind = append(behind, fmt.Sprintf("%v: %d popped and not acknowledged", q.Queue, lent))
		}
	}
	if len(behind) == 0 {
		return nil
	}
	return seen(func() string {
		return fmt.Sprintf("it has %d members online, and is behind on\n\t%s", s.members(queues[0].node, group), strings.Join(behind, "\n\t"))
	})
}

func (s *Shared) members(n *node, group string) int {
	members, _ := fetch[protocol.GroupMembers](s, n, protocol.ReqGroupMembers, &protocol.GroupRequest{Group: group}) // refused if there are none
	return len(members.ClientIDs)
}
