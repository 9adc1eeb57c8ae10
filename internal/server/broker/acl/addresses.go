package acl

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// addressList matches an address if any of its entries does.
type addressList []func(netip.Addr) bool

func (l addressList) contains(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(l, func(matches func(netip.Addr) bool) bool { return matches(addr) })
}

// parseAddresses reads a comma-separated list of addresses, CIDR prefixes and Apache's
// IPv4 patterns: *, 10.1.*.*, 10.1.2.1-100 and 10.1.2.{1,2}.
func parseAddresses(text string) (addressList, error) {
	var list addressList
	entries := strings.Split(text, ",")
	if stem, choices, found := strings.Cut(text, "{"); found && strings.HasSuffix(choices, "}") {
		entries = nil
		for choice := range strings.SplitSeq(strings.TrimSuffix(choices, "}"), ",") {
			entries = append(entries, stem+strings.TrimSpace(choice))
		}
	}
	for _, entry := range entries {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		matches := parseAddress(entry)
		if matches == nil {
			return nil, fmt.Errorf("%q is not an address such as 10.0.0.1, 10.0.0.0/8, 10.0.*.* or 10.0.0.1-9", entry)
		}
		list = append(list, matches)
	}
	return list, nil
}

func parseAddress(entry string) func(netip.Addr) bool {
	if entry == "*" {
		return netip.Addr.IsValid
	}
	if prefix, err := netip.ParsePrefix(entry); err == nil {
		return prefix.Contains
	}
	if only, err := netip.ParseAddr(entry); err == nil {
		return func(addr netip.Addr) bool { return addr == only.Unmap() }
	}
	parts := strings.Split(entry, ".")
	var lowest, highest [4]byte
	if len(parts) != len(lowest) {
		return nil
	}
	for i, part := range parts {
		if part == "*" {
			part = "0-255"
		}
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		low, lowErr := strconv.ParseUint(from, 10, 8)
		high, highErr := strconv.ParseUint(to, 10, 8)
		if lowErr != nil || highErr != nil || low > high {
			return nil
		}
		lowest[i], highest[i] = byte(low), byte(high)
	}
	return func(addr netip.Addr) bool {
		if !addr.Is4() {
			return false
		}
		for i, octet := range addr.As4() {
			if octet < lowest[i] || octet > highest[i] {
				return false
			}
		}
		return true
	}
}
