package main

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// refuseMisplacedURL keeps a secret out of the list of processes, and a broker from ignoring most of a URL.
func refuseMisplacedURL(cmd *cobra.Command, _ []string) error {
	if flag := cmd.Flags().Lookup("namesrv"); flag != nil && strings.Contains(flag.Value.String(), "@") {
		return errors.New("-n takes no secret, since other users of this machine can read it; put the URL in $NAMESRV_ADDR, or use --credentials")
	}
	if cmd.Name() == "broker" && !cmd.Flags().Changed("namesrv") && strings.Contains(os.Getenv("NAMESRV_ADDR"), "://") &&
		!strings.HasPrefix(os.Getenv("NAMESRV_ADDR"), "http://") {
		return errors.New("a broker takes no URL from $NAMESRV_ADDR; give it the NameServers' addresses with -n")
	}
	return nil
}

// addressesIn returns the part of a list or a URL that may be shown.
func addressesIn(text string) string {
	if !strings.Contains(text, "://") && !strings.Contains(text, "@") {
		return text
	}
	if url := regexp.MustCompile(`(?is)rocketmq(?:\+tls)?://(?:.*@)?([^/?]*)`).FindStringSubmatch(text); url != nil {
		text = url[1]
	}
	addresses, err := rocketmq.StaticResolver(text)(context.Background())
	if err != nil {
		return "a-malformed-URL"
	}
	return strings.Join(addresses, ";")
}
