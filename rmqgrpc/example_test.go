package rmqgrpc_test

import (
	"context"
	"log"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqgrpc"
)

func ExampleNewClient() {
	client, err := rmqgrpc.NewClient("proxy.example.com:8081", rocketmq.WithTLS(nil), rocketmq.WithCredentials("key", "secret"))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close(context.Background())
	p, err := producer.New(client)
	if err == nil {
		_, err = p.Send(context.Background(), &rocketmq.Message{Topic: "orders", Body: []byte("paid")})
	}
	if err != nil {
		log.Print(err)
	}
}
