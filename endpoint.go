package rocketmq

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
)

const urlForm = "rocketmq:// or rocketmq+tls://, then KEY:SECRET@host:port,host:port/namespace"

// applyURL returns the addresses of a URL, and takes from it what no option has set. Any other list is returned as it is.
// Its errors quote nothing, since any part of a mistyped URL may be the secret.
func (s *settings) applyURL(text string) (list string, _ error) {
	scheme, rest, _ := strings.Cut(strings.TrimFunc(text, instance.IsAddressSeparator), "://")
	switch strings.ToLower(scheme) {
	case "rocketmq":
	case "rocketmq+tls":
		s.Transport.TLS = cmp.Or(s.Transport.TLS, &tls.Config{})
	default:
		return text, nil
	}
	malformed := func(problem string) error { return errors.New("the URL " + problem + "; write " + urlForm) }
	if strings.Contains(rest, "://") {
		return "", malformed("holds a second one")
	}
	// A secret is often pasted without escapes, so it may hold a slash or an @.
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		key, secret, _ := strings.Cut(rest[:at], ":")
		key, keyErr := url.PathUnescape(key)
		secret, secretErr := url.PathUnescape(secret)
		switch {
		case keyErr != nil || secretErr != nil:
			return "", malformed("has a % in its key or secret that is not written as %25")
		case key == "" || secret == "":
			return "", malformed("needs both a key and a secret before its @")
		case s.Credentials == nil:
			WithCredentials(key, secret).apply(s)
		}
		rest = rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	list, namespace, _ := strings.Cut(rest, "/")
	namespace = strings.TrimSuffix(namespace, "/")
	namespaceV2, named := strings.CutPrefix(query, "namespaceV2=")
	switch _, err := instance.ParseAddresses(list); {
	case err != nil:
		return "", malformed("has an address that is not host:port")
	case query != "" && !named:
		return "", malformed("has a parameter other than namespaceV2")
	case !validNamespace(namespace) || !validNamespace(namespaceV2):
		return "", malformed("has a namespace with something other than letters, digits and | _ -")
	}
	s.Namespace, s.NamespaceV2 = cmp.Or(s.Namespace, instance.Namespace(namespace)), cmp.Or(s.NamespaceV2, namespaceV2)
	return list, nil
}

// instanceOf returns the namespace that a hosted instance's endpoint stands for, as in Java, or "".
func instanceOf(addresses []string) instance.Namespace {
	if len(addresses) == 0 {
		return ""
	}
	name, _, _ := strings.Cut(regexp.MustCompile(`^MQ_INST_\w+_\w+\.`).FindString(addresses[0]), ".")
	return instance.Namespace(name)
}
