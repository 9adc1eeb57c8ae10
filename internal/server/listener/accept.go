package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// tlsHandshake opens every TLS connection. A frame that began with it would be over 350 MiB long.
const tlsHandshake = 0x16

// errNeverSpoke marks a connection that ended before its first byte, as port probes do.
var errNeverSpoke = errors.New("nothing was sent")

// chooseTransport reads the first byte of a connection and gives it the transport that fits.
func (s *Server) chooseTransport(c *Conn, nc net.Conn) error {
	defer context.AfterFunc(s.stopping, func() { nc.Close() })()
	c.attach(noTransport{nc})
	if err := s.sizeBuffers(nc); err != nil {
		return err
	}
	first := make([]byte, 1)
	if _, err := io.ReadFull(nc, first); err != nil {
		return errNeverSpoke
	}
	replayed := &replayConn{Conn: nc, unread: first}
	_, isTCP := nc.(*net.TCPConn)
	switch {
	case first[0] == tlsHandshake && s.cfg.TLS == nil:
		return errors.New("the client uses TLS, and this server has no certificate")
	case first[0] == tlsHandshake:
		secured := tls.Server(replayed, s.cfg.TLS)
		_ = nc.SetDeadline(time.Now().Add(s.cfg.StallTimeout)) // a closed socket fails the handshake too
		if err := secured.Handshake(); err != nil {
			return fmt.Errorf("TLS handshake: %w", err)
		}
		_ = nc.SetDeadline(time.Time{})
		serveStream(c, secured, nc)
	case s.cfg.RequireTLS:
		return errors.New("this server requires TLS, and the client does not use it")
	case s.loops == nil || !isTCP:
		serveStream(c, replayed, nc)
	default:
		return s.loops.enroll(c, nc, first)
	}
	return nil
}

func (s *Server) sizeBuffers(nc net.Conn) error {
	tcp, ok := nc.(*net.TCPConn)
	var errs []error
	if ok && s.cfg.SendBuffer > 0 {
		errs = append(errs, tcp.SetWriteBuffer(s.cfg.SendBuffer))
	}
	if ok && s.cfg.ReceiveBuffer > 0 {
		errs = append(errs, tcp.SetReadBuffer(s.cfg.ReceiveBuffer))
	}
	return errors.Join(errs...)
}

// noTransport is the transport of a connection that has no session yet, and so no output.
type noTransport struct{ socket net.Conn }

func (noTransport) wake()    {}
func (g noTransport) close() { g.socket.Close() }

// replayConn gives back the bytes that were read to choose a transport.
type replayConn struct {
	net.Conn
	unread []byte
}

func (r *replayConn) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		return r.Conn.Read(p)
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
