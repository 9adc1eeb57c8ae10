package devserver

import (
	"errors"
	"net"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
)

// ListenVIP has a lone broker answer on a second address too, until [Server.Close], and returns the address that it
// is bound to. Java clients before 4.5 and Apache's dashboard dial the broker's port minus two, their "VIP channel".
func (s *Server) ListenVIP(addr string) (net.Addr, error) {
	if len(s.brokers) != 1 {
		return nil, errors.New("the VIP port needs one broker, and no replica group")
	}
	ln, err := listener.Listen(addr)
	if err != nil {
		return nil, err
	}
	s.brokers[0].AlsoServe(ln)
	return ln.Addr(), nil
}
