package redisdedup_test

import (
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/contrib/redisdedup"
)

func ExampleNew() {
	client, err := rocketmq.NewClient("127.0.0.1:9876")
	if err != nil {
		log.Fatal(err)
	}
	store, err := redisdedup.New(redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"}), redisdedup.WithTTL(6*time.Hour))
	if err != nil {
		log.Fatal(err)
	}
	push, err := consumer.NewPush(client, "billing", consumer.WithMiddleware(consumer.Deduplicate(store)))
	if err != nil {
		log.Fatal(err)
	}
	_ = push // Subscribe and Run as usual.
}
