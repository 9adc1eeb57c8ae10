package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
)

// Usage is a store's space in bytes.
type Usage struct {
	// Parts are the files, by kind and directory.
	Parts []PartUsage `json:"parts"`
	// Topics are sorted by size, largest first. What they leave of the log is
	// state, parked messages and the messages of deleted queues.
	Topics []TopicUsage `json:"topics"`
}

// PartUsage is the space of one kind of file in one directory.
type PartUsage struct {
	Part  string `json:"part"`
	Dir   string `json:"dir"`
	Files int    `json:"files"`
	Bytes int64  `json:"bytes"`
}

// TopicUsage is the space of one topic's queued messages.
type TopicUsage struct {
	Topic      string `json:"topic"`
	Queues     int    `json:"queues"`
	Messages   int64  `json:"messages"`
	LogBytes   int64  `json:"logBytes"`
	IndexBytes int64  `json:"indexBytes"`
}

// MeasureUsage reads a store's indexes and the log after its checkpoint. It
// uses only Dir and FS of opts, changes nothing, and may run beside a broker.
func MeasureUsage(ctx context.Context, opts Options) (usage Usage, err error) {
	// A running broker's retention can delete a file that was about to be read.
	for range 3 {
		if usage, err = measureUsage(ctx, opts); !isDamage(err) && !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return usage, err
}

func measureUsage(ctx context.Context, opts Options) (Usage, error) {
	c, err := openOffline(opts, false)
	if err != nil {
		return Usage{}, err
	}
	defer c.close()
	if c.short != nil {
		return Usage{}, c.short
	}
	if _, err := c.replay(c.origin, func(int) error { return ctx.Err() }); err != nil {
		return Usage{}, err
	}
	parts, err := c.partUsage()
	if err != nil {
		return Usage{}, err
	}
	topics, err := c.topicUsage(ctx)
	return Usage{parts, topics}, err
}

func (c *offlineStore) partUsage() ([]PartUsage, error) {
	var parts []PartUsage
	for _, dir := range c.dirs {
		parts = append(parts, PartUsage{Part: "commit log", Dir: dir})
	}
	parts = append(parts,
		PartUsage{Part: "queue index", Dir: c.path(queueDirName)},
		PartUsage{Part: "key index", Dir: c.path(keyDirName)},
		PartUsage{Part: "checkpoint", Dir: c.path(indexDirName)})
	if !slices.Contains(c.dirs, c.home) {
		parts = append(parts, PartUsage{Part: "other", Dir: c.home})
	}
	for i := range parts {
		names, err := c.files.names(parts[i].Dir)
		if err != nil {
			return nil, err
		}
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == lockName }) {
			size, err := c.files.Size(filepath.Join(parts[i].Dir, name))
			if err != nil {
				return nil, err
			}
			parts[i].Files++
			parts[i].Bytes += size
		}
	}
	return parts, nil
}

func (c *offlineStore) topicUsage(ctx context.Context) ([]TopicUsage, error) {
	byTopic := map[string]TopicUsage{}
	for _, q := range c.index.views() {
		topic := byTopic[q.id.Topic]
		topic.Topic = q.id.Topic
		topic.Queues++
		topic.Messages += q.max() - q.min
		if len(q.files) > 0 {
			topic.IndexBytes += (q.tailAt - q.files[0].first) * slotSize
		}
		err := c.index.eachSlot(&q, func(s slot) { topic.LogBytes += int64(s.size) })
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		byTopic[q.id.Topic] = topic
	}
	topics := slices.AppendSeq([]TopicUsage{}, maps.Values(byTopic))
	slices.SortFunc(topics, func(a, b TopicUsage) int {
		return cmp.Or(cmp.Compare(b.LogBytes, a.LogBytes), cmp.Compare(a.Topic, b.Topic))
	})
	return topics, nil
}
