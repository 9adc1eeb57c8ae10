package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// Shrink lets [Admin.PlanLayout] lower a topic's number of queues, as [Admin.ResizeTopic] does. By default they stay.
func Shrink() Option { return option(func(s *scope) { s.shrink = true }) }

// Prune lets [Admin.PlanLayout] delete the topics and groups that a layout does not name. By default they stay.
func Prune() Option { return option(func(s *scope) { s.prune = true }) }

// Action is what a [Change] does. Later releases may add more.
type Action string

// The actions. ActionDisagree is always skipped: it says that brokers will still differ, in what the layout leaves open.
const (
	ActionCreate   Action = "create"
	ActionUpdate   Action = "update"
	ActionShrink   Action = "shrink"
	ActionDelete   Action = "delete"
	ActionDisagree Action = "disagree"
)

// Change is one difference between a layout and the cluster.
type Change struct {
	// Action is done on Brokers, to either a Topic or a Group.
	Action  Action   `json:"action"`
	Topic   string   `json:"topic,omitempty"`
	Group   string   `json:"group,omitempty"`
	Brokers []string `json:"brokers"`
	// Detail gives the settings that differ. Its wording may change.
	Detail string `json:"detail,omitempty"`
	// Skipped is true for a difference that is only reported, such as a deletion without [Prune].
	Skipped bool `json:"skipped,omitempty"`

	make func(ctx context.Context, on Option) error
}

// PlanLayout returns the differences between a layout and the cluster, and changes nothing. Pass the plan, or some of it,
// to [Admin.ApplyChanges]. It takes [Shrink] and [Prune].
//
// If some masters fail, or the layout names one that the cluster lacks, the plan covers the others and deletes nothing.
func (a *Admin) PlanLayout(ctx context.Context, layout Layout, options ...Option) ([]Change, error) {
	if err := a.checkLayout(layout); err != nil {
		return nil, err
	}
	held, err := a.readHoldings(ctx, options)
	if held == nil {
		return nil, err
	}
	p := &planner{Admin: a, scope: scopeOf(options), held: held, err: err}
	if err := p.checkNames(layout); err != nil {
		return nil, err
	}
	topics, groups := make(map[string]bool), make(map[string]bool)
	for _, l := range layout.Topics {
		topics[l.Name] = true
		p.planTopic(l, p.brokersOf(l.Brokers), held.topics[l.Name])
	}
	for _, l := range layout.Groups {
		groups[l.Name] = true
		p.planGroup(l, p.brokersOf(l.Brokers), held.groups[l.Name])
	}
	for _, name := range slices.Sorted(maps.Keys(held.groups)) {
		if !groups[name] {
			p.planDelete(Change{Group: name}, maps.Keys(held.groups[name]), a.DeleteGroup)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(held.topics)) {
		if !topics[name] {
			p.planDelete(Change{Topic: name}, maps.Keys(held.topics[name]), a.DeleteTopic)
		}
	}
	return p.changes, p.err
}

// ApplyChanges makes the changes of a plan that are not skipped, in order, and returns those that it made on all of
// their brokers. It goes on past one that fails, and the error names each. It takes [WithProgress].
func (a *Admin) ApplyChanges(ctx context.Context, plan []Change, options ...Option) (done []Change, failed error) {
	pace, err := newPace(options)
	if err != nil {
		return nil, err
	}
	for _, c := range plan {
		switch {
		case ctx.Err() != nil:
			return done, errors.Join(failed, ctx.Err())
		case c.Skipped:
			continue
		case c.make == nil || len(c.Brokers) == 0:
			err = errors.New("the change is not one that PlanLayout returned")
		default:
			err = c.make(ctx, OnBrokers(c.Brokers...))
		}
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("%s %s: %w", c.Action, c.Topic+c.Group, err))
			continue
		}
		done = append(done, c)
		pace.report(len(done))
	}
	return done, failed
}

// EnsureTopic creates a topic on each master that lacks it, and elsewhere raises its queues and sets the config's other
// fields that are not zero. Call it at each start of a program: it never shrinks, clears a setting or brings back a broker
// that was retired, and asks for no change where none is needed. Growing a topic moves its sharding keys.
//
// A broker that is missing (see [ErrBrokerMissing]) is no error while another has the topic. The next call catches it up.
func (a *Admin) EnsureTopic(ctx context.Context, topic string, config TopicConfig, options ...Option) error {
	l := TopicLayout{
		Name: topic, Queues: unlessZero(cmp.Or(config.WriteQueues, config.ReadQueues)), Attributes: config.Attributes,
		Ordered: unlessZero(config.Ordered), DenyWrites: unlessZero(config.DenyWrites), DenyReads: unlessZero(config.DenyReads),
	}
	if config.ReadQueues != 0 && config.ReadQueues != *l.Queues {
		return errors.New("rocketmq: EnsureTopic reads as many queues as it writes; leave ReadQueues 0")
	}
	return a.ensure(ctx, Layout{Topics: []TopicLayout{l}}, options, func(p *planner, masters []Broker) error {
		present := make(map[string]TopicConfig)
		answers, err := gather(masters, func(b Broker) ([]Topic, error) {
			wire, err := a.topicConfig(ctx, b, a.ns.Wrap(topic)) // Unlike the list of all, this needs no administrator.
			if errors.Is(err, rocketmq.ErrTopicNotFound) {
				return one(Topic{}, nil)
			}
			return one(a.topicOn(b, wire.Name, wire), err)
		})
		for _, answer := range answers {
			maps.Copy(present, answer.Brokers)
		}
		p.planTopic(l, answered(masters, err), present)
		return err
	})
}

// EnsureGroup is [Admin.EnsureTopic] for a consumer group.
func (a *Admin) EnsureGroup(ctx context.Context, group string, config GroupConfig, options ...Option) error {
	l := GroupLayout{
		Name: group, MaxRetries: unlessZero(config.MaxRetries), Attributes: config.Attributes, Ordered: unlessZero(config.Ordered),
		DenyConsuming: unlessZero(config.DenyConsuming), DenyBroadcasting: unlessZero(config.DenyBroadcasting),
	}
	if config.MaxRetries < 0 {
		*l.MaxRetries = 0
	}
	return a.ensure(ctx, Layout{Groups: []GroupLayout{l}}, options, func(p *planner, masters []Broker) error {
		present := make(map[string]GroupConfig)
		answers, err := gather(masters, func(b Broker) ([]map[string]GroupConfig, error) {
			table, err := a.groupConfigs(ctx, b)
			if wire, exists := table[a.ns.Wrap(group)]; exists {
				return one(map[string]GroupConfig{b.Name: groupConfigOf(wire)}, nil)
			}
			return nil, err
		})
		for _, answer := range answers {
			maps.Copy(present, answer)
		}
		p.planGroup(l, answered(masters, err), present)
		return err
	})
}

func (a *Admin) ensure(ctx context.Context, layout Layout, options []Option, plan func(*planner, []Broker) error) error {
	if err := a.checkLayout(layout); err != nil {
		return err
	}
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return err
	}
	masters := brokers.masters()
	if up := slices.DeleteFunc(slices.Clone(masters), func(b Broker) bool { return b.missing != nil }); len(up) > 0 {
		masters = up
	}
	p := &planner{Admin: a}
	unread := plan(p, masters)
	_, err = a.ApplyChanges(ctx, p.changes)
	return errors.Join(unread, err)
}

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

type planner struct {
	*Admin
	scope   scope
	held    *holdings
	changes []Change
	err     error
}

// checkNames refuses a name under which the holdings cannot list it. Each run would create it, and Prune could delete it.
// It also refuses to prune by a layout with no names, which is more likely a file that was cut short.
func (p *planner) checkNames(layout Layout) error {
	if p.scope.prune && len(layout.Topics)+len(layout.Groups) == 0 && len(p.held.topics)+len(p.held.groups) > 0 {
		return errors.New("rocketmq: the layout names no topic or group, so pruning would delete them all")
	}
	check := func(kind, name string, reserved bool) error {
		if bare := p.ns.Unwrap(name); bare != name {
			return fmt.Errorf("rocketmq: %s %q: the client adds the namespace, so write %q", kind, name, bare)
		} else if reserved {
			return fmt.Errorf("rocketmq: %s %q: brokers keep that name for themselves", kind, name)
		}
		return nil
	}
	var err error
	for _, l := range layout.Topics {
		err = cmp.Or(err, check("topic", l.Name, slices.ContainsFunc(p.held.brokers, func(b Broker) bool {
			return (len(l.Brokers) == 0 || slices.Contains(l.Brokers, b.Name)) && !p.isUsersTopic(b, p.ns.Wrap(l.Name))
		})))
	}
	for _, l := range layout.Groups {
		err = cmp.Or(err, check("group", l.Name, !p.isUsersGroup(p.ns.Wrap(l.Name))))
	}
	return err
}

// brokersOf returns those of an entry's masters that have answered.
func (p *planner) brokersOf(named []string) (brokers []string) {
	if len(named) == 0 {
		return p.held.masters
	}
	for _, name := range named {
		switch {
		case slices.Contains(p.held.masters, name):
			brokers = append(brokers, name)
		case !slices.ContainsFunc(p.held.brokers, func(b Broker) bool { return b.Name == name }) && p.scope.brokers == nil && p.scope.cluster == "":
			p.err = merge(p.err, Broker{Name: name}.failed(fmt.Errorf("%w: the layout names it, and the cluster has no such broker", ErrNotFound)))
		}
	}
	return brokers
}

// add plans one change for each distinct detail, which is by broker.
func (p *planner) add(c Change, details map[string]string) {
	for _, v := range variantsOf(details, func(detail string) string { return detail }) {
		c.Detail, c.Brokers = v.value, v.brokers
		p.changes = append(p.changes, c)
	}
}

func (p *planner) planTopic(l TopicLayout, brokers []string, present map[string]TopicConfig) {
	fresh := TopicConfig{}
	if l.edit(&fresh); l.Queues == nil {
		fresh.WriteQueues = defaultQueues
	}
	create, update, shrink, after := map[string]string{}, map[string]string{}, map[string]string{}, map[string]settings{}
	for _, b := range brokers {
		config, exists := present[b]
		switch before := topicSettings(config); {
		case !exists && fresh.WriteQueues == 0:
		case !exists:
			after[b] = topicSettings(fresh)
			create[b] = after[b].beyond(topicSettings(TopicConfig{}))
		case config.WriteQueues == 0 && len(l.Brokers) == 0: // It was retired, and only naming it brings it back.
			after[b] = before
		default:
			l.edit(&config)
			if after[b] = topicSettings(config); !maps.Equal(before, after[b]) {
				update[b] = after[b].since(before)
			}
			if l.Queues != nil && config.WriteQueues > *l.Queues {
				shrink[b], after[b]["queues"] = fmt.Sprintf("queues %d -> %d", config.WriteQueues, *l.Queues), strconv.Itoa(*l.Queues)
			}
		}
	}
	p.add(Change{Action: ActionCreate, Topic: l.Name, make: func(ctx context.Context, on Option) error {
		return unlessExists(p.CreateTopic(ctx, l.Name, fresh, on))
	}}, create)
	p.add(Change{Action: ActionUpdate, Topic: l.Name, make: func(ctx context.Context, on Option) error {
		return p.UpdateTopic(ctx, l.Name, l.edit, on)
	}}, update)
	p.add(Change{Action: ActionShrink, Topic: l.Name, Skipped: !p.scope.shrink, make: func(ctx context.Context, on Option) error {
		_, err := p.ResizeTopic(ctx, l.Name, *l.Queues, on)
		return err
	}}, shrink)
	p.add(Change{Action: ActionDisagree, Topic: l.Name, Skipped: true}, disagreements(after))
}

func (p *planner) planGroup(l GroupLayout, brokers []string, present map[string]GroupConfig) {
	create, update, after := map[string]string{}, map[string]string{}, map[string]settings{}
	for _, b := range brokers {
		config, exists := present[b]
		before := groupSettings(config)
		l.edit(&config)
		if after[b] = groupSettings(config); !exists {
			create[b] = after[b].beyond(before)
		} else if !maps.Equal(before, after[b]) {
			update[b] = after[b].since(before)
		}
	}
	p.add(Change{Action: ActionCreate, Group: l.Name, make: func(ctx context.Context, on Option) error {
		var fresh GroupConfig
		l.edit(&fresh)
		if err := p.CreateGroup(ctx, l.Name, fresh, on); !errors.Is(err, ErrExists) {
			return err
		}
		return p.UpdateGroup(ctx, l.Name, l.edit, on) // A consumer that has just started got it with the defaults.
	}}, create)
	p.add(Change{Action: ActionUpdate, Group: l.Name, make: func(ctx context.Context, on Option) error {
		return p.UpdateGroup(ctx, l.Name, l.edit, on)
	}}, update)
	p.add(Change{Action: ActionDisagree, Group: l.Name, Skipped: true}, disagreements(after))
}

func (p *planner) planDelete(c Change, brokers iter.Seq[string], remove func(context.Context, string, ...Option) error) {
	name := c.Topic + c.Group
	c.Action, c.Brokers, c.Skipped = ActionDelete, slices.Sorted(brokers), !p.scope.prune || p.err != nil
	c.make = func(ctx context.Context, on Option) error { return remove(ctx, name, on) }
	p.changes = append(p.changes, c)
}

// unlessExists is for a creation that another program has just made too.
func unlessExists(err error) error {
	if errors.Is(err, ErrExists) {
		return nil
	}
	return err
}

// settings is a config in words, under the names that a layout uses.
type settings map[string]string

func topicSettings(c TopicConfig) settings {
	s := settings{
		"queues": strconv.Itoa(c.WriteQueues), "ordered": strconv.FormatBool(c.isPinned()),
		"denyWrites": strconv.FormatBool(c.DenyWrites), "denyReads": strconv.FormatBool(c.DenyReads),
	}
	if 0 < c.ReadQueues && c.ReadQueues < c.WriteQueues {
		s["unreadableQueues"] = strconv.Itoa(c.WriteQueues - c.ReadQueues)
	}
	maps.Copy(s, c.Attributes)
	return s
}

func groupSettings(c GroupConfig) settings {
	s := settings{
		"maxRetries": strconv.Itoa(*groupLayoutOf(c).MaxRetries), "ordered": strconv.FormatBool(c.Ordered),
		"denyConsuming": strconv.FormatBool(c.DenyConsuming), "denyBroadcasting": strconv.FormatBool(c.DenyBroadcasting),
	}
	maps.Copy(s, c.Attributes)
	return s
}

// differing returns the sorted keys in which s is not as one of the others.
func (s settings) differing(others ...settings) (keys []string) {
	for _, other := range others {
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(s)), maps.Keys(other)) {
			if s[key] != other[key] {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (s settings) show(key string) string { return cmp.Or(s[key], "none") }

func (s settings) since(before settings) string {
	keys := s.differing(before)
	for i, key := range keys {
		keys[i] = key + " " + before.show(key) + " -> " + s.show(key)
	}
	return strings.Join(keys, ", ")
}

func (s settings) beyond(others ...settings) string {
	keys := s.differing(others...)
	for i, key := range keys {
		keys[i] = key + " " + s.show(key)
	}
	return strings.Join(keys, ", ")
}

// disagreements says, for each broker, how it is unlike the others.
func disagreements(byBroker map[string]settings) map[string]string {
	details, all := make(map[string]string), slices.Collect(maps.Values(byBroker))
	for broker, s := range byBroker {
		if detail := s.beyond(all...); detail != "" {
			details[broker] = detail
		}
	}
	return details
}
