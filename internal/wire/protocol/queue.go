package protocol

import (
	"cmp"
	"encoding/json"
	"fmt"
)

// Queue names one queue of a topic on one replica group.
type Queue struct {
	Topic      string `json:"topic"`
	BrokerName string `json:"brokerName"`
	ID         int32  `json:"queueId"`
}

// Compare orders queues as Java does before it allocates them.
func (q Queue) Compare(other Queue) int {
	return cmp.Or(cmp.Compare(q.Topic, other.Topic), cmp.Compare(q.BrokerName, other.BrokerName), cmp.Compare(q.ID, other.ID))
}

func (q Queue) String() string { return fmt.Sprintf("%s/%s/%d", q.Topic, q.BrokerName, q.ID) }

// QueueMap is a map that travels with whole objects as its keys.
type QueueMap[V any] map[Queue]V

// UnmarshalJSON reads what strictJSON makes of such a map.
func (m *QueueMap[V]) UnmarshalJSON(data []byte) error {
	var byText map[string]V
	if err := json.Unmarshal(data, &byText); err != nil {
		return err
	}
	*m = make(QueueMap[V], len(byText))
	for text, value := range byText {
		var q Queue
		if err := json.Unmarshal([]byte(text), &q); err != nil {
			return fmt.Errorf("queue key %.80q: %w", text, err)
		}
		(*m)[q] = value
	}
	return nil
}
