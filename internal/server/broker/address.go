package broker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// advertise returns the address to register, and the same as an IP and port for message ids, which Java's tools dial.
func advertise(ctx context.Context, cfg *Config, listening net.Addr) (addr string, storeHost netip.AddrPort, err error) {
	tcp, ok := listening.(*net.TCPAddr)
	if !ok {
		return "", storeHost, fmt.Errorf("the broker needs a TCP listener, not %s", listening.Network())
	}
	ip, port := tcp.AddrPort().Addr().Unmap(), cmp.Or(cfg.AdvertisedPort, tcp.Port)
	if ip.IsUnspecified() {
		ip = machineIP()
	}
	host := cmp.Or(strings.Trim(cfg.AdvertisedHost, "[]"), ip.String())
	// A name may be known only where the clients run. Ids then hold the listening address.
	if named, found := resolve(ctx, host, cfg); found {
		ip = named
	}
	return host + ":" + strconv.Itoa(port), netip.AddrPortFrom(ip, uint16(port)), nil
}

func resolve(ctx context.Context, host string, cfg *Config) (netip.Addr, bool) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap(), true
	}
	ctx, cancel := context.WithTimeout(ctx, cfg.RegisterTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", host)
	if err != nil || len(ips) == 0 {
		return netip.Addr{}, false
	}
	return ips[0].Unmap(), true
}

// machineIP returns this machine's first IPv4 address that others could reach, or else loopback.
func machineIP() netip.Addr {
	addrs, _ := net.InterfaceAddrs() // with none, loopback is the best there is
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil && prefix.Addr().Is4() && prefix.Addr().IsGlobalUnicast() {
			return prefix.Addr()
		}
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// hostText writes an address as Java does, with no brackets around an IPv6 host.
func hostText(addr netip.AddrPort) string {
	return addr.Addr().String() + ":" + strconv.Itoa(int(addr.Port()))
}
