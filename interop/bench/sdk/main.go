// Command sdk does the benchmark's jobs with this project's SDK; see package load.
package main

import (
	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/interop/bench/sdk/jobs"
)

func main() { jobs.Serve(rocketmq.NewClient) }
