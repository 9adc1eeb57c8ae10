// Command clientgo is the driver of rocketmq-client-go; see package peer.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"sync"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

type client interface{ Shutdown() error }

type driver struct {
	clients sync.Map // of command id to client

	mu     sync.Mutex
	output *json.Encoder
}

func main() {
	d := &driver{output: json.NewEncoder(os.Stdout)}
	os.Stdout = os.Stderr // keeps the library's printing out of the reports
	input := json.NewDecoder(os.Stdin)
	for {
		var command peer.Command
		switch err := input.Decode(&command); {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			log.Fatal(err)
		}
		go func() {
			report := peer.Report{ID: command.ID}
			if err := d.run(command, &report); err != nil {
				report.Error = err.Error()
			}
			d.write(report)
		}()
	}
}

func (d *driver) run(c peer.Command, report *peer.Report) (err error) {
	events := func(event peer.Report) {
		event.Client = c.ID
		d.write(event)
	}
	target, _ := d.clients.Load(c.Client)
	var created client
	switch c.Op {
	case "ping":
	case "producer":
		created, err = startSender(*c.Producer, events)
	case "consumer":
		created, err = subscription{*c.Consumer, events}.start()
	case "send":
		report.Receipts, err = target.(*sender).send(*c.Send)
	case "request":
		report.Text, err = target.(*sender).request(c.Send.Messages[0])
	case "close":
		if closing, ok := d.clients.LoadAndDelete(c.Client); ok {
			err = closing.(client).Shutdown()
		}
	default:
		err = fmt.Errorf("rocketmq-client-go has no %s", c.Op)
	}
	if created != nil && err == nil {
		d.clients.Store(c.ID, created)
	}
	return err
}

func (d *driver) write(report peer.Report) {
	d.mu.Lock()
	err := d.output.Encode(report)
	d.mu.Unlock()
	if err != nil {
		log.Fatal(err)
	}
}

func resolver(c peer.Connection) primitive.NsResolver {
	return primitive.NewPassthroughResolver(strings.Split(c.NameServer, ";"))
}

func credentials(c peer.Connection) primitive.Credentials {
	return primitive.Credentials{AccessKey: c.AccessKey, SecretKey: c.SecretKey}
}

func traceConfig(c peer.Connection, group string) *primitive.TraceConfig {
	return &primitive.TraceConfig{GroupName: group, Resolver: resolver(c), Credentials: credentials(c)}
}

func queueOf(q *primitive.MessageQueue) peer.Queue {
	return peer.Queue{Topic: q.Topic, Broker: q.BrokerName, ID: q.QueueId}
}

func deliveryOf(m *primitive.MessageExt) *peer.Delivery {
	d := &peer.Delivery{
		Message: peer.Message{
			Topic:      m.Topic,
			Tag:        m.GetTags(),
			Keys:       strings.Fields(m.GetKeys()),
			Properties: m.GetProperties(),
			Body:       m.Body,
		},
		ID:      m.MsgId,
		Offset:  m.QueueOffset,
		Retries: int(m.ReconsumeTimes),
	}
	if m.Queue != nil {
		d.Queue = queueOf(m.Queue)
	}
	return d
}
