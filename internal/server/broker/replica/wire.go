package replica

import (
	"bufio"
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

// A connection starts with a hello and a proof from each side. Packets follow: size (4), kind (1), body.
const (
	helloMagic = "RMQR\x01"

	// maxPacket leaves room for the store's largest entry. Memory is taken only as the bytes arrive.
	maxPacket = store.MaxEntrySize + 2*chunkBytes
	// chunkBytes bounds a proposal, a Raft message and a piece of copied log, unless one entry is larger.
	chunkBytes = 1 << 20

	handshakeTimeout = 2 * time.Second
	// ioTimeout bounds a write, and the wait for an answer.
	ioTimeout = 10 * time.Second
)

type packetKind byte

const (
	packetRaft    packetKind = iota + 1 // the sender's log end (8), then a Raft message; not answered
	packetReport                        // empty; answered with a report
	packetEntries                       // a log offset (8); answered with the entries from it, or with packetBase
	packetBase                          // the state that stands in for expired entries
	packetRefusal                       // why a question has no answer
)

type hello struct {
	Magic    [len(helloMagic)]byte
	Group    [sha256.Size]byte
	From, To uint8
	Nonce    [16]byte
}

// link is a connection to a peer that has proved itself.
type link struct {
	conn    net.Conn
	in      *bufio.Reader
	out     *bufio.Writer
	peer    uint64
	release func() bool
}

func (l *link) close() {
	l.release()
	l.conn.Close()
}

// credentials are what the replicas of a group have in common.
type credentials struct {
	self   uint64
	group  [sha256.Size]byte
	secret []byte
	tls    *tls.Config
}

func newCredentials(o *Options, self uint64) credentials {
	description := fmt.Sprintf("%q", o.Group)
	for _, p := range o.Peers {
		description += fmt.Sprintf("%q", p.Name)
	}
	c := credentials{self: self, group: sha256.Sum256([]byte(description)), secret: []byte(o.Secret)}
	if o.TLS != nil {
		// The proofs cover the TLS session's keys, so the secret vouches for the peer and certificates need not.
		c.tls = &tls.Config{Certificates: o.TLS.Certificates, MinVersion: tls.VersionTLS13, InsecureSkipVerify: true}
	}
	return c
}

// authenticate makes a link of a connection that was dialled to peer, or accepted if peer is 0. It closes when ctx ends.
func (c *credentials) authenticate(ctx context.Context, socket net.Conn, peer uint64) (*link, error) {
	conn := socket
	if c.tls != nil && peer != 0 {
		conn = tls.Client(socket, c.tls)
	} else if c.tls != nil {
		conn = tls.Server(socket, c.tls)
	}
	l := &link{conn: socket, in: bufio.NewReader(conn), out: bufio.NewWriterSize(conn, 64<<10), peer: peer}
	l.release = context.AfterFunc(ctx, func() { socket.Close() })
	err := errors.Join(socket.SetDeadline(time.Now().Add(handshakeTimeout)), c.handshake(l, conn), socket.SetDeadline(time.Time{}))
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (c *credentials) handshake(l *link, conn net.Conn) error {
	dialled := l.peer != 0
	mine, theirs := hello{Group: c.group, From: uint8(c.self), To: uint8(l.peer)}, hello{}
	copy(mine.Magic[:], helloMagic)
	rand.Read(mine.Nonce[:])
	if err := binary.Write(conn, binary.BigEndian, mine); err != nil {
		return err
	}
	if err := binary.Read(l.in, binary.BigEndian, &theirs); err != nil {
		return err
	}
	from := uint64(theirs.From)
	switch {
	case theirs.Magic != mine.Magic:
		return errors.New("the peer does not speak this version's replication protocol, or only one side has TLS")
	case theirs.Group != mine.Group:
		return errors.New("the peer has another brokerName or dLegerGroup, or other names in dLegerPeers")
	case from < 1 || from > Size || from == c.self || dialled && (from != l.peer || theirs.To != 0) || !dialled && theirs.To != mine.From:
		return errors.New("the peer's dLegerSelfId does not fit dLegerPeers")
	}
	l.peer = from
	var session []byte
	if secure, ok := conn.(*tls.Conn); ok {
		state := secure.ConnectionState()
		var err error
		if session, err = state.ExportKeyingMaterial("EXPORTER-rmq-replica", nil, sha256.Size); err != nil {
			return err
		}
	}
	return c.exchangeProofs(l, conn, dialled, c.proof(mine, theirs, session), c.proof(theirs, mine, session))
}

// exchangeProofs has the dialler go first, so that a stranger gets nothing to guess the secret from.
func (*credentials) exchangeProofs(l *link, conn net.Conn, dialled bool, mine, wanted []byte) (err error) {
	if dialled {
		if _, err := conn.Write(mine); err != nil {
			return err
		}
	}
	theirs := make([]byte, len(wanted))
	if _, err := io.ReadFull(l.in, theirs); err != nil {
		return fmt.Errorf("the peer gave no proof (has it the same dLegerSecret?): %w", err)
	}
	if !hmac.Equal(theirs, wanted) {
		return errors.New("the peer has another dLegerSecret")
	}
	if !dialled {
		_, err = conn.Write(mine)
	}
	return err
}

func (c *credentials) proof(prover, verifier hello, session []byte) []byte {
	mac := hmac.New(sha256.New, c.secret)
	mac.Write(encode([]hello{prover, verifier}))
	mac.Write(session)
	return mac.Sum(nil)
}

// encode is for values of a fixed size, which cannot fail.
func encode[T any](value T) []byte {
	data, _ := binary.Append(nil, binary.BigEndian, value)
	return data
}

func decode[T any](data []byte) (value T, err error) {
	_, err = binary.Decode(data, binary.BigEndian, &value)
	return value, err
}

// write buffers a packet whose body is the parts.
func (l *link) write(kind packetKind, parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if err := l.conn.SetWriteDeadline(time.Now().Add(ioTimeout)); err != nil {
		return err
	}
	_, err := l.out.Write(append(binary.BigEndian.AppendUint32(l.out.AvailableBuffer(), uint32(size)), byte(kind)))
	for _, part := range parts {
		_, err = l.out.Write(part) // A bufio.Writer repeats its first error.
	}
	return err
}

func readPacket(in io.Reader) (packetKind, []byte, error) {
	var header [5]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return 0, nil, err
	}
	size := int64(binary.BigEndian.Uint32(header[:]))
	if size > maxPacket {
		return 0, nil, fmt.Errorf("a packet of %d bytes is over the limit of %d", size, maxPacket)
	}
	body := bytes.NewBuffer(make([]byte, 0, min(size, 2*chunkBytes)+bytes.MinRead))
	_, err := io.CopyN(body, in, size)
	return packetKind(header[4]), body.Bytes(), err
}

// ask sends a question and waits for its answer.
func (l *link) ask(kind packetKind, body []byte) (packetKind, []byte, error) {
	if err := errors.Join(l.write(kind, body), l.out.Flush(), l.conn.SetReadDeadline(time.Now().Add(ioTimeout))); err != nil {
		return 0, nil, err
	}
	kind, body, err := readPacket(l.in)
	if err == nil && kind == packetRefusal {
		err = fmt.Errorf("the peer says: %.500q", body)
	}
	return kind, body, err
}
