package contract_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// awaitHealth waits until Healthy matches want, which may be nil.
func (r running) awaitHealth(want error) {
	r.scene.T.Helper()
	var got error
	r.scene.Await(func() bool { got = r.Healthy(); return errors.Is(got, want) })
	require.ErrorIs(r.scene.T, got, want)
}

func (r running) awaitUnhealthy(text string) {
	r.scene.T.Helper()
	var got error
	r.scene.Await(func() bool { got = r.Healthy(); return got != nil && strings.Contains(got.Error(), text) })
	require.ErrorContains(r.scene.T, got, text)
}

func TestHealthFollowsTheTopicAndTheMembersLife(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		s = s.beside(s.Group, testbed.Name(s.T))
		m := s.newMember(s.kind, setup{})
		require.Error(s.T, m.Healthy())
		r := s.run(m)
		r.awaitHealth(rocketmq.ErrTopicNotFound)
		s.CreateTopic(s.T, s.Topic, 1)
		r.awaitHealth(nil)
		r.stop()
		require.ErrorIs(s.T, m.Healthy(), rocketmq.ErrClosed)
	})
}

func TestHealthNamesARefusal(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		s.configureGroup(func(c *protocol.GroupConfig) { c.ConsumeEnabled = false })
		r := s.start(setup{})
		r.awaitHealth(rocketmq.ErrPermissionDenied)
		s.configureGroup(func(*protocol.GroupConfig) {})
		r.awaitHealth(nil)
	})
}

func TestHealthNamesAStuckQueue(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		release, open := context.WithCancel(s.T.Context())
		defer open()
		r := s.start(setup{stallThreshold: 500 * time.Millisecond, handle: func(context.Context, *rocketmq.Delivery) error {
			<-release.Done()
			return nil
		}}).ready()
		s.Send("a", "b")
		r.awaitUnhealthy("stuck")
		open()
		r.awaitHealth(nil)
	}, onlyLeases)
}

func TestHealthNamesAGroupThatDoesNotExist(t *testing.T) {
	eachKindWithFaults(t, func(s *scene) {
		s.Group = testbed.Name(s.T)
		r := s.start(setup{})
		r.awaitHealth(rocketmq.ErrGroupNotFound)
		s.CreateGroup(s.T, s.Group)
		r.awaitHealth(nil)
	}, rmqtest.WithSetting("autoCreateSubscriptionGroup", "false"))
}

func TestHealthNamesADeadBrokerEvenDuringALongCall(t *testing.T) {
	eachKindWithFaults(t, func(s *scene) {
		release, open := context.WithCancel(s.T.Context())
		defer open()
		var began stage.Log[bool]
		r := s.start(setup{handle: func(context.Context, *rocketmq.Delivery) error {
			if began.Add(true); s.kind.hasHandlers() {
				<-release.Done()
			}
			return nil
		}}).ready()
		s.Send("a")
		s.Until("the call", func() bool { return began.Len() > 0 })
		require.NoError(s.T, r.Healthy())
		s.Cluster.Broker(0).Crash()
		r.awaitUnhealthy(s.Cluster.Broker(0).Addr())
		s.Cluster.Broker(0).Restart()
		r.awaitHealth(nil)
	})
}
