//go:build unix

package main

import (
	"context"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqgrpc"
)

func sendOverGRPC(t *testing.T, addr, body string) {
	client, err := rmqgrpc.NewClient(addr, rocketmq.WithRequestTimeout(processPatience))
	require.NoError(t, err)
	defer client.Close(context.Background())
	p, err := producer.New(client, producer.WithTimeout(processPatience))
	require.NoError(t, err)
	_, err = p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte(body)})
	require.NoError(t, err)
}

func TestDevServesGRPC(t *testing.T) {
	t.Parallel()
	for _, replicas := range []string{"1", "3"} {
		p := spawn(t, devArgs("--replicas", replicas)...).ready()
		sendOverGRPC(t, p.printed["gRPC"], "hello")
		require.Equal(t, map[string]int{"hello": 1}, newApplication(t, p.printed["NameServer"]).stored())
		require.Zero(t, p.end(syscall.SIGTERM))
	}
}

func TestAGRPCConsumerAppearsInTheToolsAndTheConsole(t *testing.T) {
	t.Parallel()
	dev := spawn(t, devArgs()...).ready()
	sendOverGRPC(t, dev.printed["gRPC"], "hello")
	client, err := rmqgrpc.NewClient(dev.printed["gRPC"], rocketmq.WithClientID("web-7"))
	require.NoError(t, err)
	defer client.Close(context.Background())
	pop, err := consumer.NewPop(client, "billing")
	require.NoError(t, err)
	_, err = pop.Receive(t.Context(), "orders", rocketmq.All(), 1)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Contains(c, dev.visit("/api/group?group=billing", "", ""), "web-7")
	}, processPatience, 20*time.Millisecond)
	for command, want := range map[string]string{"describe": "web-7", "client": "CONSUME_POP"} {
		tool, output := spawn(t, "group", command, "billing", "-n", dev.printed["NameServer"]), ""
		for tool.stdout.Scan() {
			output += tool.stdout.Text()
		}
		require.Zero(t, tool.status(), tool.stderr())
		require.Contains(t, output, want)
	}
}

func TestABrokerServesGRPCOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	nameServer := spawn(t, "namesrv", "--listen", "127.0.0.1:0").ready().printed["NameServer"]
	args := []string{"broker", "--listen", "127.0.0.1:0", "-n", nameServer}
	plain := spawn(t, args...).ready()
	require.NotContains(t, plain.printed, "gRPC")
	require.Zero(t, plain.end(syscall.SIGTERM))
	sendOverGRPC(t, spawn(t, append(args, "--grpc-listen", "127.0.0.1:0")...).ready().printed["gRPC"], "hello")
}

func TestATakenGRPCPortStopsDevOnlyIfItWasNamed(t *testing.T) {
	t.Parallel()
	if taken, err := net.Listen("tcp", defaultGRPCAddr); err == nil { // Otherwise another program has it.
		defer taken.Close()
	}
	args := []string{"dev", "--namesrv-listen", "127.0.0.1:0", "--broker-listen", "127.0.0.1:0", "--console-listen", "off"}
	p := spawn(t, args...).ready()
	require.NotContains(t, p.printed, "gRPC")
	require.Contains(t, p.stderr(), "choose another port with --grpc-listen")
	require.NoError(t, newApplication(t, p.printed["NameServer"]).send(t.Context(), "served"))
	spawn(t, append(args, "--grpc-listen", defaultGRPCAddr)...).requireRefusal("--grpc-listen", defaultGRPCAddr)
}
