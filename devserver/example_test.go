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
