package acl

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/hex"
)

// RelayToken is the security token of requests that a gateway makes for its callers.
// Such a request has only its account's rights, even if the gateway's address is trusted.
const RelayToken = "relayed"

// SecretOf returns an account's secret key to a caller that has signed text with it, as gRPC clients do: HMAC-SHA1, in hex.
func (p *Policy) SecretOf(accessKey, text, signature string) (secretKey string, signed bool) {
	a, known := p.current.Load().accounts[accessKey]
	if !known {
		a = new(account) // takes as long to refuse as a wrong secret
	}
	mac := hmac.New(sha1.New, []byte(a.SecretKey))
	mac.Write([]byte(text))
	if given, err := hex.DecodeString(signature); !hmac.Equal(given, mac.Sum(nil)) || err != nil || !known {
		return "", false
	}
	return a.SecretKey, true
}
