package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Layout is topics and groups as they should be. It is what "rmq export" prints and "rmq apply" reads.
type Layout struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// Topics and Groups may have several entries of one name, if each names other brokers.
	Topics []TopicLayout `json:"topics" yaml:"topics"`
	Groups []GroupLayout `json:"groups" yaml:"groups"`
}

// TopicLayout is a topic in a [Layout]. A nil field leaves that setting as it is, and gives a new topic the default.
type TopicLayout struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// Name has no namespace.
	Name string `json:"name" yaml:"name"`
	// Brokers names the masters that the entry is for. Empty means all.
	Brokers []string `json:"brokers,omitempty" yaml:"brokers,omitempty,flow"`
	// Queues is the write queues per broker. 0 retires the named brokers.
	Queues *int `json:"queues,omitempty" yaml:"queues,omitempty"`
	// Ordered, DenyWrites and DenyReads are as in [TopicConfig].
	Ordered    *bool `json:"ordered,omitempty" yaml:"ordered,omitempty"`
	DenyWrites *bool `json:"denyWrites,omitempty" yaml:"denyWrites,omitempty"`
	DenyReads  *bool `json:"denyReads,omitempty" yaml:"denyReads,omitempty"`
	// Attributes are set, or removed if their value is empty. Others stay.
	Attributes map[string]string `json:"attributes,omitempty" yaml:"attributes,omitempty"`
}

// GroupLayout is a consumer group in a [Layout]. A nil field leaves that setting as it is, and gives a new group the default.
type GroupLayout struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// Name has no namespace.
	Name string `json:"name" yaml:"name"`
	// Brokers names the masters that the entry is for. Empty means all.
	Brokers []string `json:"brokers,omitempty" yaml:"brokers,omitempty,flow"`
	// MaxRetries is as in [GroupConfig], but 0 means none.
	MaxRetries *int `json:"maxRetries,omitempty" yaml:"maxRetries,omitempty"`
	// Ordered, DenyConsuming and DenyBroadcasting are as in [GroupConfig].
	Ordered          *bool `json:"ordered,omitempty" yaml:"ordered,omitempty"`
	DenyConsuming    *bool `json:"denyConsuming,omitempty" yaml:"denyConsuming,omitempty"`
	DenyBroadcasting *bool `json:"denyBroadcasting,omitempty" yaml:"denyBroadcasting,omitempty"`
	// Attributes are set, or removed if their value is empty. Others stay.
	Attributes map[string]string `json:"attributes,omitempty" yaml:"attributes,omitempty"`
}

// ExportLayout returns the topics and groups that users have made, by name and with every setting. One on which the
// masters disagree, or that some lack, has an entry with Brokers for each variant.
// If a master fails it returns nothing, since a layout with gaps could delete what it left out.
func (a *Admin) ExportLayout(ctx context.Context, options ...Option) (Layout, error) {
	held, err := a.readHoldings(ctx, options)
	if err != nil {
		return Layout{}, err
	}
	layout := Layout{Topics: []TopicLayout{}, Groups: []GroupLayout{}}
	for _, name := range slices.Sorted(maps.Keys(held.topics)) {
		for _, v := range variantsOf(held.topics[name], topicLayoutOf) {
			v.value.Name, v.value.Brokers = name, held.unlessAll(v.brokers)
			layout.Topics = append(layout.Topics, v.value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(held.groups)) {
		for _, v := range variantsOf(held.groups[name], groupLayoutOf) {
			v.value.Name, v.value.Brokers = name, held.unlessAll(v.brokers)
			layout.Groups = append(layout.Groups, v.value)
		}
	}
	return layout, nil
}

func topicLayoutOf(c TopicConfig) TopicLayout {
	l := TopicLayout{Queues: &c.WriteQueues, Ordered: &c.Ordered, DenyWrites: &c.DenyWrites, DenyReads: &c.DenyReads, Attributes: withChanges(c.Attributes, nil)}
	if c.Attributes["message.type"] == "FIFO" {
		l.Ordered = nil // It is pinned either way, and Apache's brokers set the flag by themselves after a while.
	}
	return l
}

func groupLayoutOf(c GroupConfig) GroupLayout {
	retries := max(cmp.Or(c.MaxRetries, int(protocol.NewGroupConfig("").MaxRetries)), 0)
	return GroupLayout{
		MaxRetries: &retries, Ordered: &c.Ordered, DenyConsuming: &c.DenyConsuming, DenyBroadcasting: &c.DenyBroadcasting,
		Attributes: withChanges(c.Attributes, nil),
	}
}

// edit makes the entry's changes, but never lowers the number of queues.
func (l TopicLayout) edit(c *TopicConfig) {
	if l.Queues != nil {
		c.WriteQueues = max(c.WriteQueues, *l.Queues)
		c.ReadQueues = max(c.ReadQueues, c.WriteQueues)
	}
	setIfGiven(&c.Ordered, l.Ordered)
	setIfGiven(&c.DenyWrites, l.DenyWrites)
	setIfGiven(&c.DenyReads, l.DenyReads)
	c.Attributes = withChanges(c.Attributes, l.Attributes)
}

func (l GroupLayout) edit(c *GroupConfig) {
	if l.MaxRetries != nil {
		c.MaxRetries = cmp.Or(*l.MaxRetries, -1)
	}
	setIfGiven(&c.Ordered, l.Ordered)
	setIfGiven(&c.DenyConsuming, l.DenyConsuming)
	setIfGiven(&c.DenyBroadcasting, l.DenyBroadcasting)
	c.Attributes = withChanges(c.Attributes, l.Attributes)
}

func setIfGiven[T any](setting, value *T) {
	if value != nil {
		*setting = *value
	}
}

// withChanges returns a copy without empty values, which is nil if that leaves nothing.
func withChanges(attributes, changes map[string]string) map[string]string {
	merged := make(map[string]string)
	maps.Copy(merged, attributes)
	maps.Copy(merged, changes)
	if maps.DeleteFunc(merged, func(_, value string) bool { return value == "" }); len(merged) == 0 {
		return nil
	}
	return merged
}

// variant is what some brokers have in common.
type variant[T any] struct {
	value   T
	brokers []string
}

// variantsOf groups brokers whose settings give equal values, in the order of their names.
func variantsOf[Config, T any](byBroker map[string]Config, valueOf func(Config) T) (variants []variant[T]) {
	for _, broker := range slices.Sorted(maps.Keys(byBroker)) {
		value := valueOf(byBroker[broker])
		if i := slices.IndexFunc(variants, func(v variant[T]) bool { return reflect.DeepEqual(v.value, value) }); i >= 0 {
			variants[i].brokers = append(variants[i].brokers, broker)
		} else {
			variants = append(variants, variant[T]{value, []string{broker}})
		}
	}
	return variants
}

// holdings is the users' topics and groups on the masters that answered, by name and then by broker.
type holdings struct {
	masters []string
	// brokers also has the masters that failed.
	brokers []Broker
	topics  map[string]map[string]TopicConfig
	groups  map[string]map[string]GroupConfig
}

func (h *holdings) unlessAll(brokers []string) []string {
	if len(brokers) == len(h.masters) {
		return nil
	}
	return brokers
}

// proxySyncName is the topic, and after "CID_" the group, through which Apache's proxies share their clients.
const proxySyncName = "DefaultHeartBeatSyncerTopic"

func (a *Admin) isUsersTopic(b Broker, wireName string) bool {
	return a.ns.Holds(wireName) && !a.topicOn(b, wireName, protocol.TopicConfig{}).System && wireName != proxySyncName
}

func (a *Admin) isUsersGroup(wireName string) bool {
	return a.ns.Holds(wireName) && !protocol.IsSystemGroup(wireName) && wireName != "CID_"+proxySyncName
}

// readHoldings returns nil unless the NameServer answers.
func (a *Admin) readHoldings(ctx context.Context, options []Option) (*holdings, error) {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	type tables struct {
		broker Broker
		topics map[string]protocol.TopicConfig
		groups map[string]protocol.GroupConfig
	}
	answers, err := gather(brokers.masters(), func(b Broker) ([]tables, error) {
		groups, err := a.groupConfigs(ctx, b)
		if err != nil {
			return nil, err
		}
		table, err := query[protocol.TopicTable](ctx, a, b.Address, protocol.ReqAllTopicConfigs, nil)
		return one(tables{b, table.Topics, groups}, err)
	})
	h := &holdings{brokers: brokers.masters(), topics: map[string]map[string]TopicConfig{}, groups: map[string]map[string]GroupConfig{}}
	for _, t := range answers {
		h.masters = append(h.masters, t.broker.Name)
		for name, config := range t.topics {
			if a.isUsersTopic(t.broker, name) {
				put(h.topics, a.ns.Unwrap(name), t.broker.Name, topicConfigOf(config))
			}
		}
		for name, config := range t.groups {
			if a.isUsersGroup(name) {
				put(h.groups, a.ns.Unwrap(name), t.broker.Name, groupConfigOf(config))
			}
		}
	}
	return h, err
}

func put[Config any](table map[string]map[string]Config, name, broker string, config Config) {
	if table[name] == nil {
		table[name] = make(map[string]Config)
	}
	table[name][broker] = config
}

// checkLayout finds what is wrong with a layout on any cluster, so that no part of a bad one is applied.
func (a *Admin) checkLayout(layout Layout) error {
	seen := make(map[string][]string) // the brokers that earlier entries have named
	check := func(kind string, i int, name string, brokers []string, err error) error {
		earlier, repeated := seen[kind+" "+name]
		seen[kind+" "+name] = append(earlier, brokers...)
		overlaps := len(earlier) == 0 || len(brokers) == 0 || slices.ContainsFunc(brokers, func(b string) bool { return slices.Contains(earlier, b) })
		switch {
		case name == "":
			return fmt.Errorf("rocketmq: %s %d of the layout has no name", kind, i+1)
		case err != nil:
			return fmt.Errorf("rocketmq: %s %q: %s", kind, name, strings.TrimPrefix(err.Error(), "rocketmq: "))
		case repeated && overlaps:
			return fmt.Errorf("rocketmq: %s %q has two entries; give each its own brokers, or remove one", kind, name)
		}
		return nil
	}
	for i, l := range layout.Topics {
		if err := check("topic", i, l.Name, l.Brokers, l.check(a.ns.Wrap(l.Name))); err != nil {
			return err
		}
	}
	for i, l := range layout.Groups {
		if err := check("group", i, l.Name, l.Brokers, l.check(a.ns.Wrap(l.Name))); err != nil {
			return err
		}
	}
	return nil
}

func (l TopicLayout) check(wireName string) error {
	switch {
	case protocol.IsSystemTopic(wireName) || protocol.IsRetryTopic(wireName) || protocol.IsDeadLetterTopic(wireName) || protocol.IsMarksTopic(wireName):
		return errors.New("brokers keep that name for themselves")
	case l.Queues != nil && (*l.Queues < 0 || *l.Queues > maxQueues || *l.Queues == 0 && len(l.Brokers) == 0):
		return fmt.Errorf("queues is %d; it must be from 1 to %d, or 0 to retire the brokers that the entry names", *l.Queues, maxQueues)
	}
	_, err := TopicConfig{Attributes: l.Attributes}.request(protocol.TopicConfig{})
	return cmp.Or(protocol.CheckTopic(wireName), err)
}

func (l GroupLayout) check(wireName string) error {
	switch {
	case protocol.IsSystemGroup(wireName):
		return errors.New("brokers keep that name for themselves")
	case l.MaxRetries != nil && (*l.MaxRetries < 0 || *l.MaxRetries > math.MaxInt32):
		return fmt.Errorf("maxRetries is %d; it must be from 0 to %d", *l.MaxRetries, math.MaxInt32)
	}
	return protocol.CheckGroup(wireName) // An existing group may have a name that is too long to create.
}
