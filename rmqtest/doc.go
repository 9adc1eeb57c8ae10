// Package rmqtest runs a real RocketMQ cluster inside a Go test, on free loopback
// ports, with no JVM and no container.
//
//	func TestBilling(t *testing.T) {
//		cluster := rmqtest.Start(t)
//		cluster.Seed("orders", "o-1", "o-2")
//		go runBilling(t.Context(), cluster.Client())
//		cluster.WaitForGroup("billing", "orders")
//	}
//
// A test can also break the cluster, and skip its waiting times:
//
//	cluster.On(rmqtest.Send).Times(2).Refuse(rmqtest.CodeBusy)
//	cluster.Broker(0).Crash()
//	cluster.Advance(2 * time.Hour)
//
// Inside a testing/synctest bubble the cluster uses no sockets, and time.Sleep skips time for servers and clients alike.
//
// Methods fail the test instead of returning errors, so call them on the test's
// goroutine. Topics and groups go by their full names: with a namespace, "ns%orders".
package rmqtest

import (
	"time"

	"github.com/panjf2000/gnet/v2/pkg/pool/goroutine"
)

// Importing gnet starts two goroutines for a pool that the servers never use. They would fail a
// leak check even in a run that starts no cluster, so they can only be stopped here.
func init() { _ = goroutine.DefaultWorkerPool.ReleaseTimeout(time.Second) }
