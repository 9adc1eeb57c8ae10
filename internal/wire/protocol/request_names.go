package protocol

// Names gives the consumer group and the topic that a request acts on, for access control.

func (h *PullRequest) Names() (group, topic string)            { return h.Group, h.Topic }
func (h *PopRequest) Names() (group, topic string)             { return h.Group, h.Topic }
func (h *QueryOffsetRequest) Names() (group, topic string)     { return h.Group, h.Topic }
func (h *CommitOffsetRequest) Names() (group, topic string)    { return h.Group, h.Topic }
func (h *AckRequest) Names() (group, topic string)             { return h.Group, h.Topic }
func (h *ChangeInvisibleRequest) Names() (group, topic string) { return h.Group, h.Topic }
func (h *TopicGroupRequest) Names() (group, topic string)      { return h.Group, h.Topic }
func (h *GroupProgressRequest) Names() (group, topic string)   { return h.Group, h.Topic }
func (h *GroupRequest) Names() (group, topic string)           { return h.Group, "" }
func (h *GroupNameRequest) Names() (group, topic string)       { return h.Group, "" }
func (b *CheckFilter) Names() (group, topic string)            { return b.Group, b.Subscription.Topic }
func (b *QueryAssignment) Names() (group, topic string)        { return b.Group, b.Topic }
