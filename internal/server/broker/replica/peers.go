package replica

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

// Size is the number of replicas in a group.
const Size = 3

// Peer is a replica's name and the address at which the others reach it.
type Peer struct{ Name, Addr string }

// ParsePeers reads dLegerPeers, "n0-host:port;n1-host:port;n2-host:port". It sorts the peers by name, and a peer's
// place in that order, counted from 1, is its id.
func ParsePeers(list string) ([]Peer, error) {
	var peers []Peer
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ';' }) {
		name, addr, _ := strings.Cut(strings.TrimSpace(item), "-")
		host, port, _ := net.SplitHostPort(addr) // A failure leaves no port.
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || name == "" || host == "" {
			return nil, fmt.Errorf("%q is not a name and an address, such as n0-127.0.0.1:40911", item)
		}
		if slices.ContainsFunc(peers, func(p Peer) bool { return p.Name == name || p.Addr == addr }) {
			return nil, fmt.Errorf("%q repeats a name or an address", item)
		}
		peers = append(peers, Peer{name, addr})
	}
	if len(peers) != Size {
		return nil, fmt.Errorf("a group has %d replicas, not %d", Size, len(peers))
	}
	slices.SortFunc(peers, func(a, b Peer) int { return strings.Compare(a.Name, b.Name) })
	return peers, nil
}

// FormatPeers returns the dLegerPeers that names addrs n0, n1 and so on.
func FormatPeers(addrs []string) string {
	items := make([]string, len(addrs))
	for i, addr := range addrs {
		items[i] = PeerName(i) + "-" + addr
	}
	return strings.Join(items, ";")
}

// PeerName returns the name that FormatPeers gives to address i.
func PeerName(i int) string { return fmt.Sprintf("n%d", i) }

// IDOf returns the id of the named peer, or 0.
func IDOf(peers []Peer, name string) uint64 {
	return uint64(1 + slices.IndexFunc(peers, func(p Peer) bool { return p.Name == name }))
}
