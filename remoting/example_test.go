package remoting_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Request 105 asks a NameServer for a route, and 17 answers that the topic is unknown.
func ExampleConn_Call() {
	ctx := context.Background()
	server, err := devserver.StartNameServer(ctx)
	if err != nil {
		log.Panic(err)
	}
	defer server.Close(ctx)
	conn, err := remoting.Dial(ctx, server.NameServer(), remoting.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()

	request := &remoting.Command{Code: 105}
	request.Fields.Add("topic", "orders")
	response, err := conn.Call(ctx, request, time.Minute)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(response.Code)
	// Output: 17
}
