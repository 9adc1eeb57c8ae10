package protocol

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// The header fields of a signed request, and the one on which signers disagree.
const (
	FieldAccessKey      = "AccessKey"
	FieldSecurityToken  = "SecurityToken"
	FieldSignature      = "Signature"
	FieldUniqueKeyQuery = "_UNIQUE_KEY_QUERY"
)

// Sign adds credentials and a signature to a finished request. Signing again replaces them.
func Sign(request *remoting.Command, accessKey, secretKey, securityToken string) {
	if request.Fields.Get(FieldSignature) != "" {
		signed := request.Fields
		request.Fields = remoting.Fields{}
		for key, value := range signed.All() {
			if key != FieldAccessKey && key != FieldSecurityToken && key != FieldSignature {
				request.Fields.Add(key, value)
			}
		}
	}
	request.Fields.Add(FieldAccessKey, accessKey)
	request.Fields.Add(FieldSecurityToken, securityToken)
	request.Fields.Add(FieldSignature, Signature(request, secretKey))
}

// Signature is the HMAC-SHA1 of a request's field values, in the order of their names, and its body.
// The signature field and any named in except are left out.
func Signature(request *remoting.Command, secretKey string, except ...string) string {
	fields := make([]field, 0, 24)
	for key, value := range request.Fields.All() {
		if key != FieldSignature && !slices.Contains(except, key) {
			fields = append(fields, field{key, value})
		}
	}
	slices.SortStableFunc(fields, func(a, b field) int { return strings.Compare(a.key, b.key) })
	text := make([]byte, 0, 512)
	for _, f := range fields {
		text = append(text, f.value...)
	}
	mac := hmac.New(sha1.New, []byte(secretKey))
	mac.Write(text)
	mac.Write(request.Body)
	return base64.StdEncoding.EncodeToString(mac.Sum(text[:0]))
}
