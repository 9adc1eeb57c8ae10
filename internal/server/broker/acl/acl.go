// Package acl decides who may send which request to a broker. Accounts and
// rights are those of Apache's plain_acl.yml, and requests are signed as for Apache.
package acl

import (
	"crypto/hmac"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Right is what an account may do with a topic or a group.
type Right uint8

const (
	Deny Right = 0
	Pub  Right = 1
	Sub  Right = 2
)

// Account is one identity and its rights.
type Account struct {
	AccessKey, SecretKey string
	// Admin allows every request, whatever the rights below say.
	Admin bool
	// The defaults hold for the names that Topics and Groups do not list.
	DefaultTopic, DefaultGroup Right
	Topics, Groups             map[string]Right
}

type account struct {
	Account
	// trusted addresses may use the account without its secret.
	trusted addressList
}

// Policy is a set of accounts, which Replace can exchange while it is in use.
type Policy struct{ current atomic.Pointer[accountSet] }

// accountSet does not change once a Policy has it.
type accountSet struct {
	accounts map[string]*account
	// trusted addresses may do anything, unsigned.
	trusted addressList
}

func policyOf(set *accountSet) *Policy {
	p := new(Policy)
	p.current.Store(set)
	return p
}

// Replace gives p the accounts of next, from the next request on.
func (p *Policy) Replace(next *Policy) { p.current.Store(next.current.Load()) }

// New returns the policy that admits exactly these accounts.
func New(accounts ...Account) (*Policy, error) {
	set := &accountSet{accounts: make(map[string]*account)}
	for _, a := range accounts {
		if err := set.add(&account{Account: a}); err != nil {
			return nil, err
		}
	}
	return policyOf(set), nil
}

func (set *accountSet) add(a *account) error {
	switch {
	case a.AccessKey == "" || a.SecretKey == "":
		return errors.New("an account needs both accessKey and secretKey")
	case set.accounts[a.AccessKey] != nil:
		return fmt.Errorf("the access key %q belongs to two accounts", a.AccessKey)
	}
	set.accounts[a.AccessKey] = a
	return nil
}

// TrustsAddresses reports whether some clients get in by their address, without a secret.
func (p *Policy) TrustsAddresses() bool {
	set := p.current.Load()
	for _, a := range set.accounts {
		if len(a.trusted) > 0 {
			return true
		}
	}
	return len(set.trusted) > 0
}

// Check returns who sent a request, if that is an admin or meets need, and otherwise a reason that is safe to send to
// the client. A nil policy allows everything.
func (p *Policy) Check(request *remoting.Command, need Need, from netip.Addr) (Caller, error) {
	if p == nil {
		return Caller{unrestricted: true}, nil
	}
	if request.Fields.Get(protocol.FieldSecurityToken) == RelayToken {
		from = netip.Addr{} // which no list holds
	}
	set := p.current.Load()
	a, err := set.authenticate(request, from)
	if set.trusted.contains(from) || err == nil && a.Admin {
		return Caller{account: a, unrestricted: true}, nil
	}
	if err != nil {
		return Caller{}, err
	}
	caller := Caller{account: a}
	return caller, caller.denial(need(Request{request, a}))
}

func (set *accountSet) authenticate(request *remoting.Command, from netip.Addr) (*account, error) {
	accessKey := request.Fields.Get(protocol.FieldAccessKey)
	if accessKey == "" {
		return nil, errors.New("access denied: this broker needs an access key and a secret key, and the request has none")
	}
	a, known := set.accounts[accessKey]
	if !known {
		a = new(account) // takes as long to refuse as a wrong secret
	}
	if signed := isSigned(request, a.SecretKey); known && (signed || a.trusted.contains(from)) {
		return a, nil
	}
	return nil, errors.New("access denied: the access key is unknown or the secret key is wrong")
}

// isSigned also accepts the two texts on which signers disagree: 4.9's tools
// may leave out the unique key flag, and rocketmq-client-go the security token.
func isSigned(request *remoting.Command, secretKey string) bool {
	given := []byte(request.Fields.Get(protocol.FieldSignature))
	if hmac.Equal(given, []byte(protocol.Signature(request, secretKey))) {
		return true
	}
	for _, field := range [...]string{protocol.FieldUniqueKeyQuery, protocol.FieldSecurityToken} {
		if request.Fields.Get(field) != "" && hmac.Equal(given, []byte(protocol.Signature(request, secretKey, field))) {
			return true
		}
	}
	return false
}

// onTopic needs any one of the rights in anyOf. A group's retry topic goes by the right on the group.
func (a *account) onTopic(topic string, anyOf Right) error {
	if group, isRetry := strings.CutPrefix(topic, protocol.RetryPrefix); isRetry {
		return a.onGroup(group)
	}
	right, listed := a.Topics[topic]
	if !listed {
		right = a.DefaultTopic
	}
	if right&anyOf != 0 {
		return nil
	}
	return fmt.Errorf("it needs %s on the topic %.255q", [...]string{Pub: "PUB", Sub: "SUB", Pub | Sub: "PUB or SUB"}[anyOf], topic)
}

func (a *account) onGroup(group string) error {
	right, listed := a.Groups[group]
	if !listed {
		right = a.DefaultGroup
	}
	if right&Sub != 0 {
		return nil
	}
	return fmt.Errorf("it needs SUB on the group %.255q", group)
}

// consumes needs SUB on the group and the topic. A pop retry topic goes by the topic that it is derived from.
func (a *account) consumes(group, topic string) error {
	if err := a.onGroup(group); err != nil {
		return err
	}
	if source := protocol.PopSourceOf(topic); source != protocol.PopOriginal {
		// With "_" the name may as well be another group's retry topic, so a listed group keeps its say.
		_, listed := a.Groups[strings.TrimPrefix(topic, protocol.RetryPrefix)]
		if original, derived := strings.CutPrefix(topic, source.Topic(group, "")); derived && !listed {
			topic = original
		}
	}
	return a.onTopic(topic, Sub)
}
