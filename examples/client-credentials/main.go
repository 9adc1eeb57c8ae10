// Client-credentials signs its requests for a broker that checks access, and is refused a topic that it may not use.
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
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() {
	dir, err := os.MkdirTemp("", "acl")
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "plain_acl.yml"), []byte(accounts), 0o600)
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	// Add rocketmq.WithTLS(config) where the servers have certificates.
	options := []rocketmq.Option{rocketmq.WithCredentials("shop-service", "example-secret")}
	demo.RunWith(run, options, devserver.WithACLFile(filepath.Join(dir, "plain_acl.yml")))
}

const accounts = `
accounts:
- {accessKey: shop-service, secretKey: example-secret, defaultTopicPerm: DENY, topicPerms: [orders=PUB]}
`

func run(ctx context.Context, client *rocketmq.Client) error {
	if err := demo.Send(ctx, client, demo.Messages("orders", "o-1")...); err != nil {
		return err
	}
	err := demo.Send(ctx, client, demo.Messages("salaries", "raise")...)
	if !errors.Is(err, rocketmq.ErrPermissionDenied) {
		return errors.Join(errors.New("the second send was not denied"), err)
	}
	fmt.Println("orders: sent; salaries:", err)
	return nil
}
