package gateway

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// limitedListener closes connections that are over the limit, and all of them when the gateway stops.
// gRPC would wait for those that have not spoken yet.
type limitedListener struct {
	net.Listener
	gateway *Gateway
	room    *semaphore.Weighted
	warning rate.Sometimes
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for l.warning.Interval = time.Minute; ; {
		socket, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if err = l.take(); err == nil {
			stop := context.AfterFunc(l.gateway.ctx, func() { socket.Close() })
			return &countedConn{socket, sync.OnceFunc(func() { stop(); l.room.Release(1); l.gateway.config.Sockets.Release(1) })}, nil
		}
		socket.Close()
		l.warning.Do(func() { l.gateway.config.Log.WithError(err).Warn("the gRPC gateway refuses connections") })
	}
}

func (l *limitedListener) take() error {
	if !l.room.TryAcquire(1) {
		return errors.New("it has maxConnections of them")
	}
	err := l.gateway.config.Sockets.Take(1)
	if err != nil {
		l.room.Release(1)
	}
	return err
}

type countedConn struct {
	net.Conn
	release func()
}

func (c *countedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// tlsHandshake opens every TLS connection. HTTP/2 in plain text opens with "P".
const tlsHandshake = 0x16

// eitherTransport takes TLS and plain text on one port, since Apache's clients differ in their default.
type eitherTransport struct {
	credentials.TransportCredentials // of plain text
	secure                           credentials.TransportCredentials
	mode                             string
	log                              logrus.FieldLogger
	warning                          rate.Sometimes
}

func newEitherTransport(config *Config) *eitherTransport {
	secure := config.TLS
	if secure == nil {
		made := sync.OnceValues(selfSigned)
		secure = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return made() }}
	}
	return &eitherTransport{insecure.NewCredentials(), credentials.NewTLS(secure), config.Broker().TLSMode, config.Log, rate.Sometimes{Interval: time.Minute}}
}

func (e *eitherTransport) ServerHandshake(socket net.Conn) (_ net.Conn, info credentials.AuthInfo, err error) {
	peeked := peekedConn{socket, bufio.NewReaderSize(socket, 16)}
	first, err := peeked.reader.Peek(1)
	var conn net.Conn
	switch {
	case err != nil: // as after a port probe
		return nil, nil, err
	case first[0] == tlsHandshake && e.mode == "disabled":
		err = errors.New("the client uses TLS, and tls.server.mode is disabled")
	case first[0] == tlsHandshake:
		conn, info, err = e.secure.ServerHandshake(peeked)
	case e.mode == "enforcing":
		err = errors.New("this server requires TLS, and the client does not use it")
	default:
		return e.TransportCredentials.ServerHandshake(peeked)
	}
	if err != nil {
		e.warning.Do(func() {
			e.log.WithError(err).WithField("address", socket.RemoteAddr()).Warn("refused a gRPC connection")
		})
	}
	return conn, info, err
}

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// selfSigned is for Apache's Java and Go clients, which use TLS by default and accept any certificate.
func selfSigned() (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "rmq"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(10, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
