package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"go.uber.org/atomic"
	"golang.org/x/sync/semaphore"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/textlines"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const (
	// A round sends the lines that have been read, up to so many. As many more are read meanwhile.
	roundLines = 4096
	// readAheadBytes bounds the lines in memory.
	readAheadBytes = 2 * textlines.MaxLength
	// maxBatches is into how many batches a round's lines without a key are split, to spread them over the queues.
	maxBatches = 64
)

// lineSender sends standard input in rounds. A round begins only once the one before is stored,
// so after a failure no key has a gap, and the lines that are in doubt can be listed.
type lineSender struct {
	*clientCommand
	sender    *producer.DefaultProducer
	template  rocketmq.Message
	jsonLines bool

	queues []rocketmq.Queue
	sent   int
}

type line struct {
	number, size int
	message      rocketmq.Message
	// bad says why the line cannot be sent. No line follows such a one.
	bad error

	result producer.Result
	err    error
}

func (s *lineSender) run(ctx context.Context) error {
	var progress terminal.Progress
	if terminal.Is(s.InOrStdin()) {
		fmt.Fprintln(s.ErrOrStderr(), "Type one message per line, and Ctrl-D to end.")
	} else if !s.json {
		progress = terminal.NewProgress(s.ErrOrStderr(), "sending", -1)
	}
	ctx, stop := context.WithCancel(ctx)
	lines, room := make(chan *line, roundLines), semaphore.NewWeighted(readAheadBytes)
	go s.read(ctx, lines, room)
	defer func() {
		stop()
		for range lines { // Wait for the reader.
			continue
		}
	}()
	for first := range lines {
		round, size := []*line{first}, first.size
		for range min(len(lines), roundLines-1) {
			round = append(round, <-lines)
			size += round[len(round)-1].size
		}
		first.bad = cmp.Or(first.bad, ctx.Err())
		// An interruption waits for the round, so that its outcome is known.
		if err := s.sendRound(context.WithoutCancel(ctx), round); err != nil {
			progress.Done()
			return err
		}
		room.Release(int64(size))
		progress.Set(s.sent)
	}
	if progress.Done(); s.json {
		return nil
	}
	return s.done(nil, "Sent %s.", count(s.sent, "message"))
}

func (s *lineSender) read(ctx context.Context, lines chan<- *line, room *semaphore.Weighted) {
	defer close(lines)
	for text, err := range textlines.Read(interruptible(ctx, s.InOrStdin())) {
		l := &line{number: text.Number, size: len(text.Text), bad: err}
		if l.bad == nil {
			l.bad = room.Acquire(ctx, int64(l.size))
		}
		if l.bad == nil {
			l.message, l.bad = compose(s.template, text.Text, s.jsonLines)
		}
		if l.bad == nil {
			l.bad = producer.Validate(&l.message)
		}
		bad := l.bad != nil
		if lines <- l; bad {
			return
		}
	}
}

// sendRound sends each stretch of lines that can go in batches, and each that cannot, after the one before it.
func (s *lineSender) sendRound(ctx context.Context, round []*line) error {
	for len(round) > 0 {
		first := round[0]
		if first.bad != nil {
			return fmt.Errorf("line %d: %w (sent %s before it)", first.number, first.bad, count(s.sent, "message"))
		}
		n := 1
		for n < len(round) && round[n].bad == nil && s.fitsBatch(round[n]) == s.fitsBatch(first) {
			n++
		}
		if s.fitsBatch(first) {
			s.sendBatches(ctx, round[:n])
		} else {
			n = s.sendEach(ctx, round[:n])
		}
		if err := s.settle(round[:n]); err != nil {
			return err
		}
		round = round[n:]
	}
	return nil
}

func (s *lineSender) fitsBatch(l *line) bool {
	return !s.connection.grpc && l.message.Priority == 0 && l.message.Delay == 0 && l.message.DelayLevel == 0
}

// sendBatches puts the lines that have a key into one call, which keeps each key's order. A batch of the others goes to
// one queue, so they are dealt out to as many batches as there are queues.
func (s *lineSender) sendBatches(ctx context.Context, lines []*line) {
	if s.queues == nil {
		s.queues, _ = s.sender.Queues(ctx, s.template.Topic) // The sends meet the same failure.
	}
	spread := min(max(len(s.queues), 1), maxBatches)
	batches, options := make([][]*line, spread+1), []producer.SendOption{}
	if len(s.queues) == 1 {
		options = append(options, producer.ToQueue(s.queues[0]))
	}
	for i, l := range lines {
		to := spread
		if l.message.ShardingKey == "" && len(s.queues) != 1 {
			to = i % spread
		}
		batches[to] = append(batches[to], l)
	}
	_ = syncx.Each(len(batches), batches, func(batch []*line) error { // The lines get the errors.
		messages := make([]*rocketmq.Message, len(batch))
		for i, l := range batch {
			messages[i] = &l.message
		}
		results, err := s.sender.SendBatch(ctx, messages, options...)
		each := new(producer.BatchError)
		for i, l := range batch {
			switch {
			case err == nil:
				l.result = results[i]
			case errors.As(err, &each):
				l.result, l.err = results[i], each.Errors[i]
			default:
				l.err = err
			}
		}
		return nil
	})
}

// sendEach returns how many lines it began. It begins none after a failure, nor a line whose key is still in flight.
func (s *lineSender) sendEach(ctx context.Context, lines []*line) (n int) {
	var sends sync.WaitGroup
	defer sends.Wait()
	var failed atomic.Bool
	keys := make(map[string]bool)
	for _, l := range lines {
		key := l.message.ShardingKey
		if failed.Load() || key != "" && keys[key] {
			break
		}
		keys[key] = true
		sends.Add(1)
		l.bad = s.sender.SendAsync(ctx, &l.message, func(result producer.Result, err error) {
			defer sends.Done()
			if l.result, l.err = result, err; err != nil {
				failed.Store(true)
			}
		})
		if l.bad != nil { // This transport refuses more than Validate knows.
			sends.Done()
			break
		}
		if n++; !s.jsonLines { // Plain lines have nothing but their order to tell them apart.
			break
		}
	}
	return n
}

// settle prints the results of lines that were sent together, and fails unless all are stored.
func (s *lineSender) settle(lines []*line) error {
	var results bytes.Buffer
	var refused, unknown, notDurable []int
	var cause error
	for _, l := range lines {
		switch {
		case l.err == nil:
		case errors.Is(l.err, rocketmq.ErrNotDurable):
			notDurable = append(notDurable, l.number)
		case errors.Is(l.err, rocketmq.ErrOutcomeUnknown):
			unknown = append(unknown, l.number)
		default:
			refused = append(refused, l.number)
		}
		if cause == nil && l.err != nil {
			cause = fmt.Errorf("line %d: %w", l.number, l.err)
		}
		if l.err == nil || errors.Is(l.err, rocketmq.ErrNotDurable) {
			if s.sent++; s.json {
				_ = writeResult(&results, l.result) // A buffer takes anything.
			}
		}
	}
	if _, err := results.WriteTo(s.OutOrStdout()); err != nil || cause == nil {
		return err
	}
	return fmt.Errorf("%w%s%s%s\nNothing after line %d was sent. The other lines up to there are stored: %s in all", cause,
		lineList("Not stored", refused), lineList("Perhaps stored", unknown), lineList("Stored, but not yet flushed or replicated", notDurable),
		lines[len(lines)-1].number, count(s.sent, "message"))
}

// lineList gives sorted numbers as, for instance, "lines 3, 5-8" on a line of its own, or "" if there are none.
func lineList(title string, numbers []int) string {
	if len(numbers) == 0 {
		return ""
	}
	var ranges []string
	for first, i := 0, 0; i < len(numbers); i++ {
		switch {
		case i+1 < len(numbers) && numbers[i+1] == numbers[i]+1:
			continue
		case i == first:
			ranges = append(ranges, fmt.Sprint(numbers[i]))
		default:
			ranges = append(ranges, fmt.Sprint(numbers[first], "-", numbers[i]))
		}
		first = i + 1
	}
	return fmt.Sprintf("\n%s: lines %s", title, strings.Join(ranges, ", "))
}
