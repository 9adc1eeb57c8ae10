package console

import (
	"cmp"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/console/timespec"
)

const pageSize = 50

func noSuchPage(after string) error { return badRequestf("%.100q names no page", after) }

// timeRange reads two times, either of which may be left out.
func timeRange(fromText, toText string) (from, to time.Time, _ error) {
	from, fromErr := optionalTime(fromText)
	to, toErr := optionalTime(toText)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return from, to, badRequest{err}
	}
	return from, to, nil
}

func optionalTime(text string) (time.Time, error) {
	if strings.TrimSpace(text) == "" {
		return time.Time{}, nil
	}
	return timespec.Parse(text, time.Now())
}

// position orders messages as admin yields them. A page begins after one, so it stays put while earlier rows leave the list.
type position struct {
	millis int64
	place
}

func (s summary) position() position { return position{s.StoredAt.UnixMilli(), s.place} }

func (p position) compare(q position) int {
	return cmp.Or(cmp.Compare(p.millis, q.millis), p.Queue.Compare(q.Queue), cmp.Compare(p.Offset, q.Offset))
}

func (p position) String() string { return fmt.Sprintf("%d.%d.%s", p.millis, p.Offset, p.Queue) }

func parsePosition(text string) (p position, _ error) {
	parts := strings.SplitN(text, ".", 3)
	if _, err := fmt.Sscanf(text, "%d.%d.", &p.millis, &p.Offset); err != nil || p.Queue.UnmarshalText([]byte(parts[2])) != nil {
		return p, noSuchPage(text)
	}
	return p, nil
}

// pageOf reads one page of a scan that goes oldest first, and returns the "after" of the next.
func pageOf[Item any, Row interface{ position() position }](after string, from time.Time, scan func(from time.Time) iter.Seq2[Item, error], rowOf func(Item) Row,
) (rows []Row, next string, failed error) {
	var start position
	if after != "" {
		if start, failed = parsePosition(after); failed != nil {
			return nil, "", failed
		}
		from = time.UnixMilli(start.millis)
	}
	for item, err := range scan(from) {
		if err != nil {
			failed = worstError(failed, err)
			continue
		}
		row := rowOf(item)
		if row.position().compare(start) <= 0 {
			continue
		}
		if len(rows) == pageSize {
			return rows, rows[pageSize-1].position().String(), failed
		}
		rows = append(rows, row)
	}
	return rows, "", failed
}
