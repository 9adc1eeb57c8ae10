// Command sdkgrpc is the command sdk over gRPC. It is a program of its own, so that the other's memory holds no gRPC.
package main

import (
	"github.com/rocketmqgo/rocketmq-go/interop/bench/sdk/jobs"
	"github.com/rocketmqgo/rocketmq-go/rmqgrpc"
)

func main() { jobs.Serve(rmqgrpc.NewClient) }
