package devserver_test

import (
	"context"
	"fmt"
	"log"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/devserver"
)

func ExampleStart() {
	ctx := context.Background()
	srv, err := devserver.Start(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close(ctx)

	client, err := rocketmq.NewClient(srv.NameServer())
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close(ctx)
	fmt.Println("reachable:", client.Ping(ctx) == nil)
	// Output: reachable: true
}

func ExampleStartBroker() {
	ctx := context.Background()
	nameServer, err := devserver.StartNameServer(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer nameServer.Close(ctx)

	broker, err := devserver.StartBroker(ctx,
		devserver.WithSetting("namesrvAddr", nameServer.NameServer()),
		devserver.WithSetting("brokerName", "broker-b"))
	if err != nil {
		log.Print(err)
		return
	}
	defer broker.Close(ctx)
	fmt.Println("same NameServer:", broker.NameServer() == nameServer.NameServer())
	// Output: same NameServer: true
}
