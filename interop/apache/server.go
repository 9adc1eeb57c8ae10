package apache

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

// Server is one NameServer, broker or proxy. Its Process gives Kill, Freeze and Thaw, and is replaced by Restart.
type Server struct {
	*process.Process
	Name string // a broker's brokerName, which its replicas share
	Addr string // of its remoting port
	// GRPCAddr is a proxy's gRPC port.
	GRPCAddr string

	dist  *Distribution
	jvm   JVM
	ready string // what it prints once it serves
}

// Home returns the directory with the server's configuration, its store and its log.
func (s *Server) Home() string { return s.jvm.Home }

// Restart kills the server if it still runs, then starts it on the same port and data. A broker
// may need 10 s more to be back in the routes.
func (s *Server) Restart(ctx context.Context) error {
	s.Kill()
	return s.start(ctx)
}

func (s *Server) configure(settings Settings) error {
	const name = "server.properties"
	s.jvm.Args = []string{"-c", confPath(s.Home(), name)}
	text := strings.Join(settings.pairs(), "\n") + "\n"
	return writeConf(s.Home(), name, strings.ReplaceAll(text, `\`, `\\`))
}

func (s *Server) start(ctx context.Context) error {
	cmd, err := s.dist.Command(s.jvm)
	if err != nil {
		return err
	}
	p, err := process.Start(cmd, filepath.Join(s.Home(), LogName))
	if err != nil {
		return err
	}
	s.Process = p
	if err := p.AwaitOutput(ctx, s.ready); err != nil {
		p.Kill()
		return fmt.Errorf("%s at %s: %w", s.Name, s.Addr, err)
	}
	return nil
}
