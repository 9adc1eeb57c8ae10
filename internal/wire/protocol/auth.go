package protocol

// Requests that manage the users and access rules of a 5.x broker.
const (
	ReqCreateUser int32 = 3001
	ReqUpdateUser int32 = 3002
	ReqDeleteUser int32 = 3003
	ReqListUsers  int32 = 3005
	ReqCreateACL  int32 = 3006 // adds to a subject's rules
	ReqDeleteACL  int32 = 3008
	ReqListACLs   int32 = 3010
)

// UserRequest is the header of ReqCreateUser, ReqUpdateUser and ReqDeleteUser.
type UserRequest struct {
	Name string
}

func (h *UserRequest) bind(b *binder) { b.text("username", &h.Name, required) }

// ACLRequest is the header of ReqCreateACL and ReqDeleteACL.
type ACLRequest struct {
	Subject  string // "User:<name>"
	Resource string // deletes one rule rather than all
}

func (h *ACLRequest) bind(b *binder) {
	b.text("subject", &h.Subject, required)
	b.text("resource", &h.Resource, optional)
}

// UserInfo is the body of ReqCreateUser and ReqUpdateUser. ReqListUsers is answered with a list of them.
type UserInfo struct {
	Name     string `json:"username"`
	Password string `json:"password,omitempty"`
	Type     string `json:"userType,omitempty"`   // "Super" or "Normal"
	Status   string `json:"userStatus,omitempty"` // "enable" or "disable"
}

// ACLInfo is the body of ReqCreateACL. ReqListACLs is answered with a list of them.
type ACLInfo struct {
	Subject  string      `json:"subject"`
	Policies []ACLPolicy `json:"policies"`
}

type ACLPolicy struct {
	Type    string     `json:"policyType,omitempty"`
	Entries []ACLEntry `json:"entries"`
}

type ACLEntry struct {
	Resource  string   `json:"resource"`
	Actions   []string `json:"actions"`
	SourceIPs []string `json:"sourceIps,omitempty"`
	Decision  string   `json:"decision"` // "Allow" or "Deny"
}
