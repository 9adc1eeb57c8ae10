// Package testcert makes throwaway certificates for TLS on loopback.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Set is a new authority and one certificate from it, valid for a server or a client at
// localhost, 127.0.0.1 and ::1. Two sets do not trust each other.
type Set struct {
	// PEM files. The key is PKCS#8, the only form that Apache RocketMQ 4.9 reads.
	CAFile, CertFile, KeyFile string

	Roots       *x509.CertPool
	Certificate tls.Certificate
}

// New makes a set and writes its files into dir, which must exist.
func New(dir string) (*Set, error) {
	ca, caKey, err := issue(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "test authority " + rand.Text()},
		IsCA:     true,
		KeyUsage: x509.KeyUsageCertSign,
	}, nil, nil)
	if err != nil {
		return nil, err
	}
	leaf, key, err := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, ca, caKey)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	s := &Set{
		CAFile:      filepath.Join(dir, "ca.pem"),
		CertFile:    filepath.Join(dir, "cert.pem"),
		KeyFile:     filepath.Join(dir, "key.pem"),
		Roots:       x509.NewCertPool(),
		Certificate: tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf},
	}
	s.Roots.AddCert(ca)
	for path, block := range map[string]*pem.Block{
		s.CAFile:   {Type: "CERTIFICATE", Bytes: ca.Raw},
		s.CertFile: {Type: "CERTIFICATE", Bytes: leaf.Raw},
		s.KeyFile:  {Type: "PRIVATE KEY", Bytes: keyDER},
	} {
		if err := os.WriteFile(path, pem.EncodeToMemory(block), 0o600); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Client trusts the set's authority and presents no certificate.
func (s *Set) Client() *tls.Config { return &tls.Config{RootCAs: s.Roots} }

// MutualClient trusts the set's authority and presents its certificate.
func (s *Set) MutualClient() *tls.Config {
	return &tls.Config{RootCAs: s.Roots, Certificates: []tls.Certificate{s.Certificate}}
}

// Server presents the set's certificate. Set ClientAuth on the result for mutual TLS.
func (s *Set) Server() *tls.Config {
	return &tls.Config{ClientCAs: s.Roots, Certificates: []tls.Certificate{s.Certificate}}
}

// issue signs template with the parent's key, or with its own when there is no parent.
func issue(template, parent *x509.Certificate, parentKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if parent == nil {
		parent, parentKey = template, key
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().AddDate(1, 0, 0)
	template.BasicConstraintsValid = true
	der, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, parentKey)
	if err != nil {
		return nil, nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return cert, key, err
}
