package console

import (
	"net/http"
	"reflect"
)

// endpoint is one call of the API. The pages' type declarations are made from in and out.
type endpoint struct {
	method, path string
	handler      http.Handler
	in, out      reflect.Type // nil where it is not JSON
}

func (c *Console) endpoints() []endpoint {
	return []endpoint{
		{http.MethodGet, "about", http.HandlerFunc(c.about), nil, reflect.TypeFor[about]()},
		view(c, "brokers", (*session).showBrokers),
		view(c, "findings", (*session).showFindings),
		view(c, "lag", (*session).showLag),
		{http.MethodGet, "layout", c.call((*session).downloadLayout), nil, nil},

		view(c, "topics", (*session).showTopics),
		view(c, "topics/usage", (*session).showUsage),
		view(c, "topic", (*session).showTopic),
		view(c, "topic/usage", (*session).showTopicUsage),
		liveView(c, "topic/draining", (*session).showDraining),
		change(c, "topic/create", (*session).createTopic),
		change(c, "topic/resize", (*session).resizeTopic),
		change(c, "topic/send", (*session).send),

		view(c, "groups", (*session).showGroups),
		view(c, "groups/progress", (*session).showProgress),
		view(c, "groups/findings", (*session).showFindingsByGroup),
		view(c, "groups/backlogs", (*session).showBacklogs),
		view(c, "group/backlog", (*session).showBacklog),
		view(c, "group", (*session).showGroup),
		view(c, "group/reports", (*session).showReports),
		view(c, "group/findings", (*session).showGroupFindings),
		liveView(c, "group/plan", (*session).planReset),
		change(c, "group/reset", (*session).reset),
		view(c, "client", (*session).showClient),

		view(c, "messages", (*session).search),
		view(c, "message", (*session).showMessage),
		{http.MethodGet, "message/body", c.call((*session).download), nil, nil},
		view(c, "message/path", (*session).showPath),

		view(c, "dead-letters", (*session).showLetters),
		view(c, "dead-letters/groups", (*session).showLetterCounts),
		change(c, "dead-letters/redrive", (*session).redrive),
		change(c, "dead-letters/discard", (*session).discard),
	}
}

func (c *Console) api() http.Handler {
	mux := http.NewServeMux()
	for _, e := range c.endpoints() {
		mux.Handle(e.method+" /api/"+e.path, e.handler)
	}
	return mux
}
