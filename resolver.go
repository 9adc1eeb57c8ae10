package rocketmq

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
)

// Resolver finds the NameServers, as host:port. A client asks at first use,
// then every 30 s and whenever none of them answers. After an error it goes on
// with the last list it had.
type Resolver func(ctx context.Context) ([]string, error)

// StaticResolver returns the addresses of a list separated by ";" or ",".
func StaticResolver(list string) Resolver {
	return func(context.Context) ([]string, error) { return instance.ParseAddresses(list) }
}

const nameServerVariable = "NAMESRV_ADDR"

// EnvResolver reads the list from the environment variable NAMESRV_ADDR.
func EnvResolver() Resolver {
	return func(context.Context) ([]string, error) {
		addresses, err := instance.ParseAddresses(os.Getenv(nameServerVariable))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", nameServerVariable, err)
		}
		return addresses, nil
	}
}

const maxAddressListBytes = 64 << 10

// HTTPResolver gets the list, of up to 64 KiB, from an address server. A nil
// client means one with Go's default transport that follows no redirect.
func HTTPResolver(url string, client *http.Client) Resolver {
	if client == nil {
		client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	}
	return func(ctx context.Context) ([]string, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return nil, err
		}
		request.Close = true // An idle connection would outlive the Client.
		response, err := client.Do(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		server := request.URL.Redacted()
		if response.StatusCode != http.StatusOK {
			return nil, fmt.Errorf("address server %s answered %s", server, response.Status)
		}
		list, err := io.ReadAll(io.LimitReader(response.Body, maxAddressListBytes+1))
		if err != nil {
			return nil, fmt.Errorf("address server %s: %w", server, err)
		}
		if len(list) > maxAddressListBytes {
			return nil, fmt.Errorf("address server %s sent over %d bytes", server, maxAddressListBytes)
		}
		return instance.ParseAddresses(string(list))
	}
}
