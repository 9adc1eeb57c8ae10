// Command bare is the limit that no client and broker can pass by much: frames go over one socket, are appended
// to a file, and get one byte in reply. "bare ADDRESS FILE" is the server. Without arguments it is the client; see package load.
package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"log"
	"net"
	"os"
	"runtime"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/interop/bench/load"
)

func main() {
	if len(os.Args) == 3 {
		log.Fatal(serve(os.Args[1], os.Args[2]))
	}
	load.Serve(send)
}

func serve(addr, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Println("Ready")
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		if err := appendFrames(conn, file); err != nil {
			return err
		}
	}
}

// appendFrames makes one write to the file and one to the socket for each read, until the client hangs up.
func appendFrames(conn net.Conn, file *os.File) error {
	defer conn.Close()
	buf, replies := make([]byte, 1<<20), make([]byte, 1<<18)
	for filled := 0; ; {
		n, _ := conn.Read(buf[filled:])
		if n == 0 {
			return nil
		}
		filled += n
		end, frames := 0, 0
		for end+4 <= filled {
			next := end + 4 + int(binary.BigEndian.Uint32(buf[end:]))
			if next > filled {
				break
			}
			end, frames = next, frames+1
		}
		if _, err := file.Write(buf[:end]); err != nil {
			return err
		}
		if _, err := conn.Write(replies[:frames]); err != nil {
			return err
		}
		filled = copy(buf, buf[end:filled])
	}
}

// client shares its writes between callers. Replies come in the order of the frames.
type client struct {
	conn    net.Conn
	alone   bool
	waiting chan chan struct{}

	mu         sync.Mutex
	out, spare []byte
	writing    bool
}

func send(r *load.Round) error {
	conn, err := net.Dial("tcp", r.NameServer)
	if err != nil {
		return err
	}
	defer conn.Close()
	c := &client{conn: conn, alone: r.Callers == 1, waiting: make(chan chan struct{}, r.Callers)}
	go c.readReplies()
	return r.Send(func(body []byte) func() error {
		replied := make(chan struct{}, 1)
		return func() error {
			err := c.write(body, replied)
			if err == nil {
				<-replied
			}
			return err
		}
	})
}

func (c *client) write(body []byte, replied chan struct{}) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out = append(binary.BigEndian.AppendUint32(c.out, uint32(len(body))), body...)
	c.waiting <- replied
	if c.writing {
		return nil
	}
	c.writing = true
	if !c.alone {
		c.mu.Unlock()
		runtime.Gosched() // lets the other callers add their frames
		c.mu.Lock()
	}
	for err == nil && len(c.out) > 0 {
		c.out, c.spare = c.spare[:0], c.out
		c.mu.Unlock()
		_, err = c.conn.Write(c.spare)
		c.mu.Lock()
	}
	c.writing = false
	return err
}

func (c *client) readReplies() {
	for in := bufio.NewReader(c.conn); ; {
		if _, err := in.ReadByte(); err != nil {
			return
		}
		<-c.waiting <- struct{}{}
	}
}
