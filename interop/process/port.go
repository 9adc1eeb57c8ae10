package process

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// Below every system's ephemeral range, so no outgoing connection takes the port of a server that is down.
const firstPort, portBlocks = 12000, 4000

// Port is a claim on a free loopback port and on the two more that an Apache broker derives
// from it, Number-2 and Number+1. The claim is a listener on Number-1, so it holds across
// processes and across restarts of the server.
type Port struct {
	Number int
	claim  net.Listener
}

// ClaimPort finds a free port. Release it once its server is gone for good.
func ClaimPort() (*Port, error) {
	for range 100 {
		n := firstPort + 4*rand.IntN(portBlocks) + 2
		claim, err := net.Listen("tcp", loopback(n-1))
		if err != nil {
			continue
		}
		if isFree(n-2) && isFree(n) && isFree(n+1) {
			return &Port{Number: n, claim: claim}, nil
		}
		claim.Close()
	}
	return nil, errors.New("found no free loopback port in 100 tries")
}

// Addr returns the port as host:port.
func (p *Port) Addr() string { return loopback(p.Number) }

// NextAddr returns the port above, which the claim covers too.
func (p *Port) NextAddr() string { return loopback(p.Number + 1) }

// Release gives up the claim.
func (p *Port) Release() { p.claim.Close() }

func isFree(port int) bool {
	l, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return false
	}
	l.Close()
	return true
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
