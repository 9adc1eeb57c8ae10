package console

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/console/messagejson"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// maxShownBody is how much of a body a page gets. The download has all of it.
const maxShownBody = 256 << 10

// place is where one copy of a message is stored.
type place struct {
	Queue  rocketmq.Queue `json:"queue"`
	Offset int64          `json:"offset"`
}

func (s *session) message(ctx context.Context, query url.Values) (*rocketmq.Delivery, error) {
	var queue rocketmq.Queue
	if err := queue.UnmarshalText([]byte(query.Get("queue"))); err != nil {
		return nil, badRequest{err}
	}
	if id := query.Get("id"); id != "" { // a delayed message has no offset until it is due
		found, err := s.admin.FindByID(ctx, queue.Topic, id, admin.OnBrokers(queue.Broker))
		if len(found) == 0 {
			return nil, whole(err)
		}
		return found[len(found)-1], nil
	}
	offset, err := strconv.ParseUint(query.Get("offset"), 10, 62)
	if err != nil {
		return nil, badRequestf("%q is not an offset", query.Get("offset"))
	}
	return s.admin.FindByOffset(ctx, queue, int64(offset))
}

type messageView struct {
	messagejson.Message
	// Size is the whole body's.
	Size int `json:"size"`
	// FirstTopic is the topic that it was sent to, which a retry or a dead letter has left.
	FirstTopic string `json:"firstTopic"`
}

func (s *session) showMessage(ctx context.Context, query url.Values) (messageView, error) {
	d, err := s.message(ctx, query)
	if err != nil {
		return messageView{}, err
	}
	size := len(d.Body)
	d.Body = cutBody(d.Body, maxShownBody)
	v := messageView{Message: messagejson.Of(d), Size: size, FirstTopic: s.firstTopic(d)}
	if group, isDead := strings.CutPrefix(d.Queue.Topic, protocol.DeadLetterPrefix); isDead {
		letter, err := s.letterAt(ctx, group, place{d.Queue, d.Offset})
		if letter == nil {
			return v, err
		}
		dead := messagejson.DeadLetterOf(letter)
		v.DeadLetter = &dead
	}
	return v, nil
}

func (s *session) firstTopic(d *rocketmq.Delivery) string {
	return cmp.Or(protocol.Namespace(s.config.Namespace).Unwrap(d.SystemProperty(protocol.PropRetryTopic)), d.Topic)
}

// cutBody cuts between characters, so that text stays text.
func cutBody(body []byte, limit int) []byte {
	if len(body) <= limit {
		return body
	}
	end := limit
	for end > limit-utf8.UTFMax+1 && !utf8.RuneStart(body[end]) {
		end--
	}
	return body[:end]
}

func (s *session) download(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	d, err := s.message(ctx, r.URL.Query())
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="body.bin"`)
	_, _ = w.Write(d.Body) // the visitor may have left
	return nil
}

// recordOverhead is the fixed part of a record in Apache's commit log.
const recordOverhead = 91

// storedSize overstates a body that is stored compressed.
func storedSize(d *rocketmq.Delivery) int64 {
	return int64(recordOverhead + len(d.Queue.Topic) + len(origin.Of(d).Properties) + len(d.Body))
}
