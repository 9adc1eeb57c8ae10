package apache

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
)

// addProxy prepares a proxy in cluster mode. It needs a registered broker to start.
func (c *Cluster) addProxy(ctx context.Context) error {
	dist, err := resolve(ctx, "apache-proxy", c.Version, "proxy")
	if err != nil {
		return err
	}
	port, err := c.claimPort()
	if err != nil {
		return err
	}
	number := strconv.Itoa(port.Number)
	ports := Settings{"remotingListenPort": number, "grpcServerPort": strconv.Itoa(port.Number + 1)}
	// The proxy converts strings to numbers and booleans itself.
	settings, err := json.Marshal(c.config.proxySettings().with(ports, c.config.ProxySettings))
	if err != nil {
		return err
	}
	const name = "proxy.json"
	home := filepath.Join(c.dir, "proxy-"+number)
	c.Proxies = append(c.Proxies, &Server{
		Name: "proxy", Addr: port.Addr(), GRPCAddr: port.NextAddr(), dist: dist, ready: "startup successfully",
		jvm: JVM{
			Home: home, Main: "org.apache.rocketmq.proxy.ProxyStartup", TLS: c.config.TLS, Untuned: c.config.FullSize,
			Args: []string{"-pm", "cluster", "-n", c.NameServer(), "-pc", confPath(home, name)},
		},
	})
	return writeConf(home, name, string(settings))
}

func (c Config) proxySettings() Settings {
	s := Settings{
		"rocketMQClusterName": ClusterName,
		"localServeAddr":      "127.0.0.1",
		"remotingAccessAddr":  "127.0.0.1",
		"enablePrintJstack":   "false",
	}
	if !c.FullSize {
		s = s.with(Settings{
			// Until it has told the brokers of a producer, they check none of its transactions.
			"transactionHeartbeatPeriodSecond":           "1",
			"topicRouteServiceCacheRefreshSeconds":       "1",
			"topicConfigCacheRefreshSeconds":             "1",
			"subscriptionGroupConfigCacheRefreshSeconds": "1",
			"minInvisibleTimeMillsForRecv":               "1000",
		})
	}
	if c.ACL != "" {
		s = s.with(proxyAccessControl(c.ProxyAccessKey, c.ProxySecretKey))
	}
	if c.TLS != nil {
		s = s.with(Settings{"tlsTestModeEnable": "false", "tlsCertPath": c.TLS.Certs.CertFile, "tlsKeyPath": c.TLS.Certs.KeyFile})
	}
	return s
}

func proxyAccessControl(accessKey, secretKey string) Settings {
	const auth = "org.apache.rocketmq.proxy.auth."
	return Settings{
		"authenticationEnabled":                "true",
		"authorizationEnabled":                 "true",
		"authenticationMetadataProvider":       auth + "ProxyAuthenticationMetadataProvider",
		"authorizationMetadataProvider":        auth + "ProxyAuthorizationMetadataProvider",
		"enableAclRpcHookForClusterMode":       "true",
		"innerClientAuthenticationCredentials": fmt.Sprintf(`{"accessKey":%q,"secretKey":%q}`, accessKey, secretKey),
	}
}
