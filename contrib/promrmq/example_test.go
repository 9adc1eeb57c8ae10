package promrmq_test

import (
	"context"
	"log"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/contrib/promrmq"
)

func ExampleInstrument() {
	client, err := rocketmq.NewClient("127.0.0.1:9876", promrmq.Instrument())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close(context.Background())

	// Every producer and consumer of the client shows here.
	http.Handle("/metrics", promhttp.Handler())
	log.Print(http.ListenAndServe("127.0.0.1:2112", nil))
}
