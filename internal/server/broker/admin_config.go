package broker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/registrar"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/javaprops"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// configAdmin shows and changes the settings of a running broker.
type configAdmin struct {
	catalog   *catalog
	store     *store.Store
	registrar *registrar.Registrar
	log       logrus.FieldLogger
}

func (a *configAdmin) showConfig(context.Context, *listener.Request) (*remoting.Command, error) {
	current := a.catalog.current.Load()
	version := protocol.EncodeBody(protocol.DataVersion{Time: current.since.UnixMilli()})
	return protocol.NewResponse(protocol.Success, &protocol.BrokerConfigResponse{Version: string(version)}, javaprops.FormatListing(current.shown())), nil
}

// updateConfig makes every change of the request or none. They outlive a restart.
func (a *configAdmin) updateConfig(ctx context.Context, req *listener.Request) (*remoting.Command, error) {
	const maxSize = 64 << 10
	if len(req.Body) > maxSize {
		return nil, refuse(protocol.InvalidParameter, "the settings take %d bytes; the limit is %d", len(req.Body), maxSize)
	}
	changes, err := javaprops.Parse(req.Body)
	if err != nil {
		return nil, invalid(err)
	}
	if len(changes) == 0 {
		return nil, refuse(protocol.InvalidParameter, "the request names no setting")
	}
	reroute, err := a.catalog.reconfigure(changes)
	switch {
	case errors.Is(err, errGuardedSetting):
		return nil, refuse(protocol.NoPermission, "%v", err)
	case errors.Is(err, store.ErrWriteFailed):
		return nil, err
	case err != nil:
		return nil, invalid(err)
	}
	a.store.SetRetention(a.catalog.config().retention())
	a.log.WithFields(logrus.Fields{"peer": req.Conn().RemoteAddr().String(), "keys": slices.Sorted(maps.Keys(changes))}).Info("settings changed")
	if reroute {
		err = announce(ctx, a.registrar)
	}
	return success(), err
}
