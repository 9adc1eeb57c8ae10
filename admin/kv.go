package admin

import (
	"context"
	"errors"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// PutKV stores a value on every NameServer. A KV namespace is unrelated to the client's.
func (a *Admin) PutKV(ctx context.Context, namespace, key, value string) error {
	if value == "" {
		return errors.New("rocketmq: a KV value cannot be empty; delete the key instead")
	}
	return a.changeKV(ctx, protocol.ReqPutKV, protocol.KVRequest{Namespace: namespace, Key: key, Value: value})
}

// DeleteKV removes a key from every NameServer. A missing key is no error.
func (a *Admin) DeleteKV(ctx context.Context, namespace, key string) error {
	return a.changeKV(ctx, protocol.ReqDeleteKV, protocol.KVRequest{Namespace: namespace, Key: key})
}

func (a *Admin) changeKV(ctx context.Context, code int32, header protocol.KVRequest) error {
	if header.Namespace == "" || header.Key == "" {
		return errors.New("rocketmq: a KV namespace or key cannot be empty")
	}
	return a.eachNameServer(ctx, func(addr string) error { return a.command(ctx, addr, code, &header, nil) })
}

// KV returns the keys and values of a namespace, which is empty if it does not exist.
func (a *Admin) KV(ctx context.Context, namespace string) (map[string]string, error) {
	body, err := queryNameServer[protocol.KVTable](ctx, a, protocol.ReqListKV, &protocol.KVRequest{Namespace: namespace})
	if hasCode(err, protocol.QueryNotFound) {
		return map[string]string{}, nil
	}
	return body.Table, err
}
