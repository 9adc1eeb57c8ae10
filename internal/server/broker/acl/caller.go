package acl

import "fmt"

// Caller is the sender of a request that has passed Policy.Check. It answers for the rights that depend on a stored
// message, which the check cannot wait for. Its errors are safe to send to the client.
type Caller struct {
	account      *account // nil if the request needed none
	unrestricted bool
}

// Unrestricted is true of an admin, of a trusted address, and of everybody on a broker without accounts.
func (c Caller) Unrestricted() bool { return c.unrestricted }

// AccessKey is empty unless the caller has proved one.
func (c Caller) AccessKey() string {
	if c.account == nil {
		return ""
	}
	return c.account.AccessKey
}

// Needs returns nil if the caller has a right on a topic.
func (c Caller) Needs(right Right, topic string) error {
	if c.unrestricted {
		return nil
	}
	return c.denial(c.account.onTopic(topic, right))
}

// Lists reports whether the caller's account names a topic, rather than leaving it to the default.
func (c Caller) Lists(topic string) bool {
	if c.account == nil {
		return false
	}
	_, listed := c.account.Topics[topic]
	return listed
}

func (c Caller) denial(reason error) error {
	if reason == nil {
		return nil
	}
	return fmt.Errorf("access denied to %q: %w", c.AccessKey(), reason)
}
