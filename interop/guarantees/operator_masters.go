package guarantees

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/cluster"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/workload"
)

// replaceMaster adds a master, takes the oldest one's write queues away, lets the groups drain it, and removes it.
func (in *injection) replaceMaster(ctx context.Context) error {
	starting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	added, err := in.cluster.AddMaster(starting)
	if err != nil {
		return err
	}
	retired := cluster.Brokers(in.cluster)[0].Broker
	in.fault.Detail += fmt.Sprintf(": %s by %s", retired, added)
	err = in.apply(ctx, func() error {
		if err := in.createStreams(ctx); err != nil {
			return err
		}
		return in.eachStream(func(stream history.Stream) error {
			return in.admin.UpdateTopic(ctx, workload.Topic(stream), func(c *admin.TopicConfig) { c.WriteQueues = 0 }, admin.OnBrokers(retired))
		})
	})
	if err == nil {
		err = in.settle(ctx)
	}
	if err != nil {
		return err
	}
	in.cluster.Remove(retired)
	return await(ctx, "the master to leave the routes", func() error { return in.admin.ForgetBroker(ctx, retired) })
}

// wipeMaster makes a master read-only, first under the running producers and then under one that starts meanwhile.
func (in *injection) wipeMaster(ctx context.Context) error {
	broker := pick(cluster.Brokers(in.cluster), in.victim).Broker
	in.fault.Detail += ": " + broker
	return in.apply(ctx, func() error {
		if err := in.admin.WipeWritePermission(ctx, broker); err != nil {
			return err
		}
		workload.Sleep(ctx, 2*routeInterval)
		return errors.Join(in.sendKeysFromNewClient(ctx), in.admin.RestoreWritePermission(ctx, broker))
	})
}

func (r *run) sendKeysFromNewClient(ctx context.Context) error {
	defer r.pauseSending(ctx)()
	client, _, err := r.env.Connect(io.Discard)
	if err != nil {
		return err
	}
	return errors.Join(r.producers.SendKeysFrom(client, r.Seed), client.Close(ctx))
}
