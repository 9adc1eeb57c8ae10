package listener

import (
	"cmp"
	"crypto/tls"
	"io"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Config holds a server's settings. A zero field takes its default.
type Config struct {
	// Log receives refusals and panics. Default: nothing is logged.
	Log logrus.FieldLogger
	// TLS serves the connections that open with a handshake. Default: they are closed.
	TLS *tls.Config
	// RequireTLS closes the connections that do not.
	RequireTLS bool
	// OnPanic, if set, is told of each panic in the server.
	OnPanic func(error)
	// Intercept, if set, chooses a fault for each request.
	Intercept Interceptor

	// MaxFrameSize bounds one frame, length prefix included. Default, and at most, 16 MiB.
	MaxFrameSize int
	// MaxConnections bounds the open connections; further ones are closed at once. Default 10,000.
	MaxConnections int
	// Sockets bounds them too, together with those of other servers.
	Sockets *Sockets
	// MaxBuffered bounds the unhandled input and unsent output of all connections together.
	// Beyond it those that hold the most are closed. Default 256 MiB.
	MaxBuffered int
	// IdleTimeout closes a connection on which no frame has been completed in either direction. Default 120 s.
	IdleTimeout time.Duration
	// StallTimeout closes a connection whose peer stops in the middle of a frame or a
	// handshake, or takes none of the output that waits for it. Default 30 s.
	StallTimeout time.Duration
	// MaxWorkers bounds the requests in Request.Go at one time; further ones are answered "busy". Default 1,024.
	// So is one that would take their bytes past MaxBuffered.
	MaxWorkers int
	// SendBuffer and ReceiveBuffer size each socket's buffers. Default: the system's choice.
	SendBuffer, ReceiveBuffer int
}

const (
	// congestedBytes of unsent output make a connection's further requests wait.
	congestedBytes = 4 << 20
	// maxHeaderSize has room for the longest properties with every byte escaped. Handlers copy and sort fields
	// on the event loop, before they know who sent them.
	maxHeaderSize = 256 << 10
	// readSize bounds one read, and so one batch.
	readSize = 256 << 10
	// writeSize bounds one write, so that a slow peer shows progress and gnet copies little that the socket refuses.
	writeSize = 256 << 10
)

func (c Config) withDefaults() Config {
	if c.Log == nil {
		c.Log = Silent()
	}
	c.MaxFrameSize = min(cmp.Or(c.MaxFrameSize, remoting.MaxFrameSize), remoting.MaxFrameSize)
	c.MaxConnections = cmp.Or(c.MaxConnections, 10_000)
	c.MaxBuffered = cmp.Or(c.MaxBuffered, 256<<20)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 120*time.Second)
	c.StallTimeout = cmp.Or(c.StallTimeout, 30*time.Second)
	c.MaxWorkers = cmp.Or(c.MaxWorkers, 1024)
	return c
}

// ReportPanic is the syncx.PanicHandler of work that a server does beside its requests. It needs Log.
func (c *Config) ReportPanic(err error) {
	c.Log.WithError(err).Error("the server has met a bug: please report it")
	if c.OnPanic != nil {
		c.OnPanic(err)
	}
}

// Silent returns a logger that drops everything.
func Silent() logrus.FieldLogger {
	log := logrus.New()
	log.SetOutput(io.Discard)
	log.SetLevel(logrus.PanicLevel)
	return log
}
