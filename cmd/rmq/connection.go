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
	"go.yaml.in/yaml/v3"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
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
	if c.credentialsFile == "" {
		found := rocketmq.Credentials{
			AccessKey: os.Getenv(accessKeyVariable), SecretKey: os.Getenv(secretKeyVariable), SecurityToken: os.Getenv(securityTokenVariable),
		}
		if (found.AccessKey == "") != (found.SecretKey == "") {
			return found, fmt.Errorf("set both %s and %s, or neither", accessKeyVariable, secretKeyVariable)
		}
		return found, nil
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
	// A type error quotes the value, which may be the secret; a syntax error gives only the line.
	if err := yaml.Unmarshal(text, &file); err != nil && !errors.As(err, new(*yaml.TypeError)) {
		return rocketmq.Credentials{}, fmt.Errorf("%s: %w", c.credentialsFile, err)
	}
	if file.AccessKey == "" || file.SecretKey == "" {
		return rocketmq.Credentials{}, fmt.Errorf(`%s needs the lines "accessKey: ..." and "secretKey: ..."`, c.credentialsFile)
	}
	return rocketmq.Credentials{AccessKey: file.AccessKey, SecretKey: file.SecretKey, SecurityToken: file.SecurityToken}, nil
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
