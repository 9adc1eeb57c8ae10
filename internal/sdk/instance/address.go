package instance

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// ParseAddresses splits a list of NameServers at semicolons, commas and white
// space, and returns each once, as host:port.
func ParseAddresses(list string) ([]string, error) {
	if strings.Contains(list, "@") || strings.Contains(strings.ReplaceAll(list, "http://", ""), "://") { // It may hold a secret, so it is not quoted.
		return nil, errors.New("an address must be host:port, such as localhost:9876; " +
			"only NewClient and NAMESRV_ADDR take a URL, which begins with rocketmq:// or, for TLS, rocketmq+tls://")
	}
	var addresses []string
	for field := range strings.FieldsFuncSeq(list, IsAddressSeparator) {
		address, err := parseAddress(field)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) == 0 {
		return nil, errors.New("no NameServer address is given")
	}
	return addresses, nil
}

// IsAddressSeparator includes the invisible characters that come along when an address is copied from a page.
func IsAddressSeparator(r rune) bool {
	return r == ';' || r == ',' || unicode.Is(unicode.Cf, r) || unicode.IsSpace(r)
}

func parseAddress(field string) (string, error) {
	// Cloud consoles show their endpoints with this prefix, and Java accepts it.
	address := strings.TrimSuffix(strings.TrimPrefix(field, "http://"), "/")
	// Java writes IPv6 hosts without brackets, so the port follows the last colon.
	colon := strings.LastIndexByte(address, ':')
	host := strings.TrimSuffix(strings.TrimPrefix(address[:max(colon, 0)], "["), "]")
	port, err := strconv.ParseUint(address[colon+1:], 10, 16)
	if err == nil && strings.Contains(host, ":") {
		_, err = netip.ParseAddr(host)
	}
	if err != nil || port == 0 || host == "" || strings.ContainsAny(host, "/[]") {
		return "", fmt.Errorf("NameServer address %q is not host:port, such as localhost:9876", field)
	}
	return net.JoinHostPort(host, strconv.FormatUint(port, 10)), nil
}
