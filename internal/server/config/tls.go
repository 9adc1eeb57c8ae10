package config

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
)

// TLS loads the certificates that cfg names. It returns nil if TLS is off.
// The result also suits a broker that dials a NameServer: it presents the same
// certificate and trusts the same authorities.
func TLS(cfg *broker.Config) (*tls.Config, error) {
	switch {
	case cfg.TLSMode == "disabled":
		return nil, nil
	case cfg.TLSCertFile == "" && cfg.TLSKeyFile == "" && cfg.TLSMode != "enforcing" && cfg.TLSClientAuth == "none":
		return nil, nil
	case cfg.TLSCertFile == "" || cfg.TLSKeyFile == "":
		return nil, errors.New("TLS needs both tls.server.certPath and tls.server.keyPath")
	case cfg.TLSClientAuth != "none" && cfg.TLSTrustFile == "":
		return nil, errors.New("tls.server.need.client.auth needs tls.server.trustCertPath, the authority that signs clients' certificates")
	case cfg.TLSClientAuth == "require" && cfg.TLSMode != "enforcing":
		return nil, errors.New("tls.server.need.client.auth=require needs tls.server.mode=enforcing, or plain connections get in without a certificate")
	}
	certificate, err := tls.LoadX509KeyPair(cfg.TLSCertFile, cfg.TLSKeyFile)
	if err != nil {
		return nil, fmt.Errorf("tls.server.certPath and tls.server.keyPath: %w", err)
	}
	out := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	switch cfg.TLSClientAuth {
	case "optional":
		out.ClientAuth = tls.VerifyClientCertIfGiven
	case "require":
		out.ClientAuth = tls.RequireAndVerifyClientCert
	}
	if cfg.TLSTrustFile == "" {
		return out, nil
	}
	authorities, err := os.ReadFile(cfg.TLSTrustFile)
	if err != nil {
		return nil, fmt.Errorf("tls.server.trustCertPath: %w", err)
	}
	out.ClientCAs = x509.NewCertPool()
	if !out.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("tls.server.trustCertPath: %s holds no PEM certificate", cfg.TLSTrustFile)
	}
	out.RootCAs = out.ClientCAs
	return out, nil
}

// TrustingItself accepts exactly the server's own certificate, which need not be valid for a loopback address.
func TrustingItself(own *tls.Config) *tls.Config {
	return &tls.Config{
		Certificates:       own.Certificates,
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(state.PeerCertificates[0].Raw, own.Certificates[0].Certificate[0]) {
				return errors.New("the server does not have this process's certificate")
			}
			return nil
		},
	}
}
