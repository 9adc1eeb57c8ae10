//go:build linux

package outbox_test

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/contrib/outbox"
)

// server is a PostgreSQL, MariaDB or MySQL that listens only on a socket in its own temporary folder.
type server struct {
	dialect outbox.Dialect
	dir     string
	command []string
	process *exec.Cmd
}

var errNotInstalled = errors.New("the server is not installed")

// shared has the servers that tests use side by side, each in a database of its own.
var (
	shared = map[outbox.Dialect]func() (*server, error){outbox.Postgres: share(outbox.Postgres), outbox.MySQL: share(outbox.MySQL)}

	started   sync.Map // of *server
	databases atomic.Int64
)

func share(dialect outbox.Dialect) func() (*server, error) {
	return sync.OnceValues(func() (*server, error) { return startServer(dialect) })
}

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(log.New(io.Discard, "", 0))
	if config := os.Getenv(relayVariable); config != "" {
		log.Fatal(relayInThisProcess(config))
	}
	m.Run()
	for s := range started.Range {
		s.(*server).kill()
		_ = os.RemoveAll(s.(*server).dir)
	}
}

// findProgram looks in PATH, and then where Debian keeps servers.
func findProgram(patterns ...string) (string, error) {
	for _, pattern := range patterns {
		if path, err := exec.LookPath(pattern); err == nil {
			return filepath.EvalSymlinks(path)
		}
		if paths, _ := filepath.Glob(pattern); len(paths) > 0 {
			return filepath.EvalSymlinks(paths[len(paths)-1])
		}
	}
	return "", fmt.Errorf("%w: %s", errNotInstalled, patterns[0])
}

func startServer(dialect outbox.Dialect) (*server, error) {
	program, err := findProgram("postgres", "/usr/lib/postgresql/*/bin/postgres")
	if dialect == outbox.MySQL {
		program, err = findProgram("mysqld", "/usr/sbin/mysqld", "mariadbd")
	}
	if err != nil {
		return nil, err
	}
	s := &server{dialect: dialect}
	if s.dir, err = os.MkdirTemp("", "outbox"); err != nil {
		return nil, err
	}
	started.Store(s, nil)
	data := filepath.Join(s.dir, "data")
	if err = os.Mkdir(data, 0o700); err == nil && os.Getuid() == 0 {
		err = errors.Join(os.Chown(s.dir, nobody, nobody), os.Chown(data, nobody, nobody))
	}
	if err != nil {
		return nil, err
	}
	var prepare []string
	if dialect == outbox.Postgres {
		prepare = []string{filepath.Join(filepath.Dir(program), "initdb"), "-D", data, "-U", "root", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"}
		s.command = []string{program, "-D", data, "-k", s.dir, "-c", "listen_addresses=", "-c", "max_connections=200"}
	} else {
		s.command = []string{program, "--no-defaults", "--datadir=" + data, "--socket=" + s.dir + "/socket", "--skip-networking", "--loose-mysqlx=OFF", "--skip-log-bin"}
		prepare = []string{program, "--no-defaults", "--datadir=" + data, "--initialize-insecure"}
		if strings.Contains(program, "mariadb") { // It needs no system tables if it checks no rights.
			prepare[3], s.command = "--bootstrap", append(s.command, "--skip-grant-tables")
		}
	}
	if output, err := s.cmd(prepare).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s: %w: %s", prepare[0], err, output)
	}
	return s, s.start()
}

// nobody is the user that servers run as in place of root, which they refuse.
const nobody = 65534

func (s *server) cmd(words []string) *exec.Cmd {
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func (s *server) start() error {
	output, err := os.Create(filepath.Join(s.dir, "output.log"))
	if err != nil {
		return err
	}
	defer output.Close()
	s.process = s.cmd(s.command)
	s.process.Stdout, s.process.Stderr = output, output
	if err := s.process.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if err = s.exec("SELECT 1"); err == nil {
			return nil
		}
	}
	logged, _ := os.ReadFile(output.Name())
	return fmt.Errorf("the server did not start: %w: %s", err, logged)
}

// signal reaches the server and its children, of which PostgreSQL has one for each connection.
func (s *server) signal(signal syscall.Signal) {
	pid := s.process.Process.Pid
	_ = syscall.Kill(pid, syscall.SIGSTOP) // so that it starts no more
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for child := range strings.FieldsSeq(string(children)) {
		if child, err := strconv.Atoi(child); err == nil {
			_ = syscall.Kill(child, signal)
		}
	}
	_ = syscall.Kill(pid, signal)
}

// kill stops the server as a crash does, with nothing written. SIGKILL would leave PostgreSQL's shared memory behind.
func (s *server) kill() {
	if s.process == nil || s.process.Process == nil {
		return
	}
	s.signal(syscall.SIGCONT)
	_ = s.process.Process.Signal(map[outbox.Dialect]syscall.Signal{outbox.Postgres: syscall.SIGQUIT, outbox.MySQL: syscall.SIGKILL}[s.dialect])
	_ = s.process.Wait() // It reports the signal.
	s.process = nil
}

func (s *server) source(name string) source {
	if s.dialect == outbox.Postgres {
		if name == "" {
			name = "postgres"
		}
		return source{s.dialect, "pgx", fmt.Sprintf("host=%s port=5432 user=root sslmode=disable dbname=%s", s.dir, name)}
	}
	return source{s.dialect, "mysql", fmt.Sprintf("root@unix(%s/socket)/%s", s.dir, name)}
}

func (s *server) exec(statement string) error {
	from := s.source("")
	db, err := sql.Open(from.Driver, from.Name)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Exec(statement)
	return err
}

func (s *server) newDatabase(t testing.TB) source {
	name := fmt.Sprint("test", databases.Add(1))
	require.NoError(t, s.exec("CREATE DATABASE "+name))
	return s.source(name)
}

// need skips a test whose server is not installed, except in CI.
func need(t testing.TB, start func() (*server, error)) *server {
	s, err := start()
	if errors.Is(err, errNotInstalled) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	return s
}

func serverDatabase(t testing.TB, dialect outbox.Dialect) source {
	return need(t, shared[dialect]).newDatabase(t)
}
