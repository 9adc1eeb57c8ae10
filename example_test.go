package rocketmq_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

func ExampleNewClient() {
	client, err := rocketmq.NewClient("ns1:9876;ns2:9876",
		rocketmq.WithCredentials(os.Getenv("ACCESS_KEY"), os.Getenv("SECRET_KEY")),
		rocketmq.WithTLS(nil),
		rocketmq.WithSlog(slog.Default()))
	if err != nil {
		log.Fatal(err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		if err := client.Close(ctx); err != nil {
			log.Print(err)
		}
	}()
	if err := client.Ping(context.Background()); err != nil {
		log.Print(err)
	}
}

func ExampleTags() {
	filter := rocketmq.Tags("paid", "shipped")
	fmt.Println(filter, filter.MatchesTag("paid"), filter.MatchesTag("cancelled"))
	// Output: paid||shipped true false
}
