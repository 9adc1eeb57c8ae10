package admin

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const userSubject = "User:"

// User is an account on the brokers of Apache RocketMQ 5.3 or later. Its name and password are a client's access key and secret key.
// 4.9 and the bundled broker keep their accounts in plain_acl.yml, and fail these calls with [rocketmq.ErrUnsupported].
type User struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// Name is also the access key.
	Name string `json:"name"`
	// Admin may do everything, whatever the rules say.
	Admin bool `json:"admin"`
	// Disabled keeps the account and refuses its requests.
	Disabled bool `json:"disabled"`
}

// Users lists the accounts of all brokers, by name. One that differs between brokers appears once for each form.
func (a *Admin) Users(ctx context.Context, options ...Option) ([]User, error) {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	users, err := gather(brokers.readers(), func(b Broker) ([]User, error) { return a.usersOn(ctx, b) })
	slices.SortStableFunc(users, func(a, b User) int { return cmp.Compare(a.Name, b.Name) })
	return slices.Compact(users), err
}

func (a *Admin) usersOn(ctx context.Context, b Broker) (users []User, err error) {
	list, err := query[[]protocol.UserInfo](ctx, a, b.Address, protocol.ReqListUsers, nil)
	for _, u := range list {
		users = append(users, User{Name: u.Name, Admin: strings.EqualFold(u.Type, "Super"), Disabled: strings.EqualFold(u.Status, "disable")})
	}
	return users, err
}

// PutUser creates or updates an account on masters and replicas, which do not share them.
// An empty password keeps the one that an existing account has.
func (a *Admin) PutUser(ctx context.Context, user User, password string, options ...Option) error {
	info := protocol.UserInfo{Name: user.Name, Password: password, Type: "Normal", Status: "enable"}
	if user.Admin {
		info.Type = "Super"
	}
	if user.Disabled {
		info.Status = "disable"
	}
	return a.changeAccess(ctx, user.Name, options, func(b Broker) error {
		users, err := a.usersOn(ctx, b)
		if err != nil {
			return err
		}
		code := protocol.ReqUpdateUser
		if !slices.ContainsFunc(users, func(u User) bool { return u.Name == user.Name }) {
			if code = protocol.ReqCreateUser; password == "" {
				return errors.New("a new user needs a password")
			}
		}
		return a.command(ctx, b.Address, code, &protocol.UserRequest{Name: user.Name}, protocol.EncodeBody(info))
	})
}

// DeleteUser removes an account and its rules.
func (a *Admin) DeleteUser(ctx context.Context, name string, options ...Option) error {
	return a.changeAccess(ctx, name, options, func(b Broker) error {
		return a.command(ctx, b.Address, protocol.ReqDeleteUser, &protocol.UserRequest{Name: name}, nil)
	})
}

// Rule allows or denies a user some actions on a resource. A user has at most one rule per resource.
type Rule struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// User is the name of the account.
	User string `json:"user"`
	// Resource is, for instance, "Topic:orders", "Group:billing-*" or "Cluster:*". No namespace is applied.
	Resource string `json:"resource"`
	// Actions are among Pub, Sub, Create, Update, Delete, Get, List and All.
	Actions []string `json:"actions"`
	// SourceIPs, if any, are the addresses or CIDR ranges from which the rule applies.
	SourceIPs []string `json:"sourceIps,omitempty"`
	// Deny makes the rule forbid the actions instead.
	Deny bool `json:"deny"`
}

// Rules lists the access rules of all brokers, by user and resource.
func (a *Admin) Rules(ctx context.Context, options ...Option) ([]Rule, error) {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	rules, err := gather(brokers.readers(), func(b Broker) (rules []Rule, err error) {
		list, err := query[[]protocol.ACLInfo](ctx, a, b.Address, protocol.ReqListACLs, nil)
		for _, acl := range list {
			for _, policy := range acl.Policies {
				for _, e := range policy.Entries {
					rules = append(rules, Rule{
						User: strings.TrimPrefix(acl.Subject, userSubject), Resource: e.Resource, Actions: e.Actions, SourceIPs: e.SourceIPs,
						Deny: strings.EqualFold(e.Decision, "Deny"),
					})
				}
			}
		}
		return rules, err
	})
	slices.SortStableFunc(rules, func(a, b Rule) int { return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Resource, b.Resource)) })
	return slices.CompactFunc(rules, func(a, b Rule) bool { return reflect.DeepEqual(a, b) }), err
}

// PutRule adds a rule, or replaces the user's rule for that resource.
func (a *Admin) PutRule(ctx context.Context, rule Rule, options ...Option) error {
	if rule.Resource == "" || len(rule.Actions) == 0 {
		return errors.New("rocketmq: a rule needs a resource and an action")
	}
	entry := protocol.ACLEntry{Resource: rule.Resource, Actions: rule.Actions, SourceIPs: rule.SourceIPs, Decision: "Allow"}
	if rule.Deny {
		entry.Decision = "Deny"
	}
	acl := protocol.ACLInfo{Subject: userSubject + rule.User, Policies: []protocol.ACLPolicy{{Entries: []protocol.ACLEntry{entry}}}}
	return a.changeAccess(ctx, rule.User, options, func(b Broker) error {
		return a.command(ctx, b.Address, protocol.ReqCreateACL, &protocol.ACLRequest{Subject: acl.Subject}, protocol.EncodeBody(acl))
	})
}

// DeleteRule removes a user's rule for a resource.
func (a *Admin) DeleteRule(ctx context.Context, user, resource string, options ...Option) error {
	if resource == "" {
		return errors.New("rocketmq: the resource is empty")
	}
	return a.changeAccess(ctx, user, options, func(b Broker) error {
		return a.command(ctx, b.Address, protocol.ReqDeleteACL, &protocol.ACLRequest{Subject: userSubject + user, Resource: resource}, nil)
	})
}

func (a *Admin) changeAccess(ctx context.Context, user string, options []Option, change func(Broker) error) error {
	if user == "" {
		return errors.New("rocketmq: the user name is empty")
	}
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return err
	}
	return each(brokers.members(), change)
}
