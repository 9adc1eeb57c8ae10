// Credentials signs its requests for a broker that checks access, and is refused a topic that it may not use.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "acl"))
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "plain_acl.yml")
	check(os.WriteFile(file, []byte(accounts), 0o600))
	server := must(devserver.Start(ctx, devserver.WithACLFile(file))) // With a real cluster, leave this out.
	defer server.Close(ctx)
	client := must(rocketmq.NewClient(server.NameServer(), rocketmq.WithCredentials("shop-service", "example-secret")))
	defer client.Close(ctx)
	sender := must(producer.New(client))

	must(sender.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("o-1")}))
	_, err := sender.Send(ctx, &rocketmq.Message{Topic: "salaries", Body: []byte("raise")})
	fmt.Println("denied:", errors.Is(err, rocketmq.ErrPermissionDenied), err)
}

const accounts = `
accounts:
- {accessKey: shop-service, secretKey: example-secret, defaultTopicPerm: DENY, topicPerms: [orders=PUB]}
`

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
