package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/yamltext"
	"github.com/rocketmqgo/rocketmq-go/rmqgrpc"
)

// Secrets come from the environment or a file, never from flags, which other users of a machine can read.
const (
	accessKeyVariable     = "ROCKETMQ_ACCESS_KEY"
	secretKeyVariable     = "ROCKETMQ_SECRET_KEY"
	securityTokenVariable = "ROCKETMQ_SECURITY_TOKEN"
)

const (
	defaultRequestTimeout = 5 * time.Second
	defaultGRPCAddr       = "127.0.0.1:8081"
)

// connection holds the flags that say how to reach a cluster.
type connection struct {
	nameServers, namespace, credentialsFile string
	timeout                                 time.Duration

	grpc bool // only send and consume have the flag
	// ignoreVariables keeps the credentials in the environment from going to a second cluster.
	ignoreVariables bool

	useTLS                                bool
	caFile, certFile, keyFile, serverName string
}

func (c *connection) addFlags(flags *pflag.FlagSet) {
	flags.StringVarP(&c.nameServers, "namesrv", "n", "", "`addresses` of the NameServers (default $NAMESRV_ADDR, else "+defaultNameServerAddr+")")
	flags.StringVar(&c.namespace, "namespace", "", "`prefix` of topics and groups")
	flags.StringVar(&c.credentialsFile, "credentials", "", "YAML `file` with accessKey and secretKey (default $"+accessKeyVariable+" and $"+secretKeyVariable+")")
	flags.DurationVar(&c.timeout, "timeout", defaultRequestTimeout, "limit on each request")
	flags.BoolVar(&c.useTLS, "tls", false, "use TLS; the other --tls flags imply it")
	flags.StringVar(&c.caFile, "tls-ca", "", "PEM `file` of the authorities to trust (default the system's)")
	flags.StringVar(&c.certFile, "tls-cert", "", "PEM `file` of a client certificate")
	flags.StringVar(&c.keyFile, "tls-key", "", "PEM `file` of its key")
	flags.StringVar(&c.serverName, "tls-server-name", "", "`name` to verify (default the host dialed)")
}

func (c *connection) addGRPCFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&c.grpc, "grpc", false, "the addresses are the gRPC ports of proxies")
}

func (c *connection) newClient(stderr io.Writer, more ...rocketmq.Option) (*rocketmq.Client, error) {
	if c.timeout <= 0 {
		return nil, errors.New("--timeout must be positive")
	}
	log := newLogger(stderr, logrus.WarnLevel, false)
	options := []rocketmq.Option{rocketmq.WithRequestTimeout(c.timeout), rocketmq.WithLogger(log)}
	if c.namespace != "" {
		options = append(options, rocketmq.WithNamespace(c.namespace))
	}
	credentials, err := c.credentials()
	if err != nil {
		return nil, err
	}
	if credentials.AccessKey != "" {
		options = append(options, rocketmq.WithCredentialsProvider(func(context.Context) (rocketmq.Credentials, error) { return credentials, nil }))
	}
	if c.useTLS || c.caFile+c.certFile+c.keyFile+c.serverName != "" {
		config, err := c.tlsConfig()
		if err != nil {
			return nil, err
		}
		options = append(options, rocketmq.WithTLS(config))
	}
	if c.grpc {
		return rmqgrpc.NewClient(cmp.Or(c.nameServers, os.Getenv("NAMESRV_ADDR"), defaultGRPCAddr), append(options, more...)...)
	}
	return rocketmq.NewClient(c.address(), append(options, more...)...)
}

func (c *connection) address() string {
	return cmp.Or(c.nameServers, os.Getenv("NAMESRV_ADDR"), defaultNameServerAddr)
}

// credentials reads the file in the form of mqadmin's tools.yml.
func (c *connection) credentials() (rocketmq.Credentials, error) {
	if c.credentialsFile == "" && c.ignoreVariables {
		return rocketmq.Credentials{}, nil
	}
	if c.credentialsFile == "" {
		found := rocketmq.Credentials{
			AccessKey: os.Getenv(accessKeyVariable), SecretKey: os.Getenv(secretKeyVariable), SecurityToken: os.Getenv(securityTokenVariable),
		}
		if (found.AccessKey == "") != (found.SecretKey == "") {
			return found, fmt.Errorf("set both %s and %s, or neither", accessKeyVariable, secretKeyVariable)
		}
		return found, cmp.Or(checkPasted("$"+accessKeyVariable, found.AccessKey), checkPasted("$"+secretKeyVariable, found.SecretKey),
			checkPasted("$"+securityTokenVariable, found.SecurityToken))
	}
	text, err := os.ReadFile(c.credentialsFile)
	if err != nil {
		return rocketmq.Credentials{}, err
	}
	var file struct {
		AccessKey     string `yaml:"accessKey"`
		SecretKey     string `yaml:"secretKey"`
		SecurityToken string `yaml:"securityToken"`
	}
	root, err := yamltext.Parse(text)
	if err != nil {
		return rocketmq.Credentials{}, fmt.Errorf("%s: %w", c.credentialsFile, err)
	}
	if root != nil {
		_ = root.Decode(&file) // Its error could quote the secret, and the check below says enough.
	}
	if file.AccessKey == "" || file.SecretKey == "" {
		return rocketmq.Credentials{}, fmt.Errorf(`%s needs the lines "accessKey: ..." and "secretKey: ..."`, c.credentialsFile)
	}
	return rocketmq.Credentials{AccessKey: file.AccessKey, SecretKey: file.SecretKey, SecurityToken: file.SecurityToken},
		checkPasted(c.credentialsFile, file.AccessKey+file.SecretKey+file.SecurityToken)
}

// checkPasted names what a broker could only report as a wrong signature.
func checkPasted(source, secret string) error {
	if odd := yamltext.Invisible(secret); odd != "" {
		return fmt.Errorf("%s holds %s: type it again", source, odd)
	}
	return nil
}

func (c *connection) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{ServerName: c.serverName, MinVersion: tls.VersionTLS12}
	if c.caFile != "" {
		pem, err := os.ReadFile(c.caFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", c.caFile)
		}
	}
	if c.certFile+c.keyFile != "" {
		certificate, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
