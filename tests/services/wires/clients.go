package main

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	done    = "done"
	told    = "told"
	again   = "again"
	lost    = "lost"
	corrupt = "corrupt"
)

// Around the sizes of a packet, of the largest that a queue hands over whole, and of a window.
var sizes = []int{0, 1, 2, 100, 1300, 1400, 3000, 32768, 65300, 65390, 65400, 65410, 65536, 100000, 300001, 1 << 20}

type clients struct {
	host  string
	parts int
}

// One connection.
type line struct {
	net.Conn
	reader *bufio.Reader
	report func(result string)
}

// It returns whether its client goes on with another connection.
type session func(line) bool

func (c clients) run(database string) {
	var all, working sync.WaitGroup
	start := func(kind string, port string, work session) {
		all.Add(1)
		working.Add(1)
		go func() {
			defer all.Done()
			var began sync.Once
			report := func(result string) {
				if result != "" {
					fmt.Println(kind, result)
				}
				began.Do(working.Done)
			}
			for {
				connection, err := net.Dial("tcp", net.JoinHostPort(c.host, port))
				if err != nil {
					return
				}
				// A reset may be lost on its way.
				goesOn := work(line{patient{connection}, bufio.NewReader(patient{connection}), report})
				connection.Close()
				if !goesOn {
					return
				}
			}
		}()
	}

	switch database {
	case "postgresql":
		start(database, "5432", c.transaction)
	case "redis":
		start(database, "6379", c.redis)
	default:
		for _, size := range sizes {
			start("answers", "8080", get("size", size, content(size), 1))
		}
		start("lookalikes", "8080", get("heads", c.parts, []byte(lookalike), c.parts))
		start("downloads", "8080", get("download", c.parts, content(downloadPart), c.parts))
		start("events", "8080", get("events", c.parts, []byte(lookalike), c.parts))
		start("uploads", "8080", c.upload)
		start("pipelined", "8080", pipeline)
		start("websocket", "8080", c.websocket)
		start("tls", "8443", c.secure("http/1.1"))
		start("http2", "8443", c.secure("h2"))
	}
	working.Wait()
	fmt.Println("> ready")
	all.Wait()
}

// A connection that gives up on a server that has gone without a word.
type patient struct{ net.Conn }

func (p patient) Read(buffer []byte) (int, error) {
	p.SetReadDeadline(time.Now().Add(45 * time.Second))
	return p.Conn.Read(buffer)
}

// Reads as many bytes as are expected, and compares their checksums.
func expect(reader io.Reader, expected []byte) string {
	received := make([]byte, len(expected))
	count, err := io.ReadFull(reader, received)
	if sha256.Sum256(received[:count]) != sha256.Sum256(expected[:count]) {
		return corrupt
	}
	if err != nil {
		return lost
	}
	return done
}

// Reads an answer whose body is so many times this part.
func (l line) answer(part []byte, times int) string {
	answer, err := http.ReadResponse(l.reader, nil)
	if _, isCut := err.(net.Error); isCut || err == io.ErrUnexpectedEOF {
		return lost
	}
	if err != nil || answer.StatusCode != 200 {
		return corrupt
	}
	for ; times > 0; times-- {
		if result := expect(answer.Body, part); result != done {
			return result
		}
		l.report("")
	}
	rest, err := io.ReadAll(answer.Body)
	switch {
	case len(rest) > 0:
		return corrupt
	case err != nil:
		return lost
	case answer.Close:
		return told
	}
	return done
}

// Repeats an exchange until the server says close.
func (l line) keep(exchange func() string) bool {
	for {
		result := exchange()
		l.report(result)
		if result != done {
			return result == told
		}
	}
}

// Makes so many exchanges, and then closes by itself.
func (l line) repeat(times int, exchange func() string) bool {
	for ; times > 0; times-- {
		result := exchange()
		l.report(result)
		if result != done {
			return false
		}
	}
	return true
}

func request(path string, number int) []byte {
	return []byte(fmt.Sprintf("GET /%s?%d HTTP/1.1\r\nHost: wires\r\n\r\n", path, number))
}

func get(path string, number int, part []byte, times int) session {
	return func(l line) bool {
		return l.keep(func() string {
			l.Write(request(path, number))
			return l.answer(part, times)
		})
	}
}

func (c clients) upload(l line) bool {
	part := content(50000)
	return l.keep(func() string {
		fmt.Fprintf(l, "POST /upload?0 HTTP/1.1\r\nHost: wires\r\nContent-Length: %d\r\n\r\n", c.parts*len(part))
		sum := sha256.New()
		for i := 0; i < c.parts; i++ {
			if _, err := io.MultiWriter(l, sum).Write(part); err != nil {
				return lost
			}
			l.report("")
			time.Sleep(pause)
		}
		return l.answer(sum.Sum(nil), 1)
	})
}

// It sends three requests at once, five times.
func pipeline(l line) bool {
	for batch := 0; batch < 5; batch++ {
		l.Write(bytes.Repeat(request("size", 99), 3))
		for left := 2; left >= 0; left-- {
			result := l.answer(content(99), 1)
			l.report(result)
			for ; result == told && left > 0; left-- {
				l.report(again)
			}
			if result != done {
				return result == told
			}
		}
	}
	return true
}

func (c clients) websocket(l line) bool {
	io.WriteString(l, "GET /socket?0 HTTP/1.1\r\nHost: wires\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	switching := []byte("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	size := byte(len(lookalike))
	return l.repeat(1, func() string { return expect(l.reader, switching) }) && l.repeat(c.parts, func() string {
		l.Write(append([]byte{0x81, 0x80 | size, 0, 0, 0, 0}, lookalike...))
		return expect(l.reader, append([]byte{0x81, size}, lookalike...))
	})
}

func (c clients) secure(protocol string) session {
	return func(l line) bool {
		unused := make(chan net.Conn, 1)
		unused <- l.Conn
		close(unused)
		transport := &http.Transport{
			ForceAttemptHTTP2: protocol == "h2",
			TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
			Dial: func(string, string) (net.Conn, error) {
				if connection := <-unused; connection != nil {
					return connection, nil
				}
				return nil, net.ErrClosed
			},
		}
		defer transport.CloseIdleConnections()
		return l.repeat(c.parts, func() string {
			answer, err := transport.RoundTrip(must(http.NewRequest("GET", "https://wires/?20000", nil)))
			if err != nil {
				return lost
			}
			defer answer.Body.Close()
			if answer.Close || answer.ProtoAtLeast(2, 0) != (protocol == "h2") {
				return corrupt
			}
			result := expect(answer.Body, content(20000))
			io.Copy(io.Discard, answer.Body)
			return result
		})
	}
}

func (c clients) redis(l line) bool {
	value := fmt.Sprintf("$%d\r\n%s\r\n", len(lookalike), lookalike)
	return l.repeat(c.parts, func() string {
		time.Sleep(pause)
		io.WriteString(l, "*2\r\n$4\r\nECHO\r\n"+value)
		return expect(l.reader, []byte(value))
	})
}

// A message of PostgreSQL. The first of a connection has no kind.
func message(kind string, body string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte(kind), uint32(4+len(body))), body...)
}

// Sends a message, and reads up to the server's next "ready for query". Rows must have the lookalike.
func (l line) query(question []byte) string {
	l.Write(question)
	for {
		var header struct {
			Kind   byte
			Length uint32
		}
		if binary.Read(l.reader, binary.BigEndian, &header) != nil || header.Kind == 'E' {
			return lost
		}
		body := make([]byte, header.Length-4)
		if _, err := io.ReadFull(l.reader, body); err != nil {
			return lost
		}
		if header.Kind == 'D' && expect(bytes.NewReader(body[6:]), []byte(lookalike)) != done {
			return corrupt
		}
		if header.Kind == 'Z' {
			return done
		}
	}
}

func (c clients) transaction(l line) bool {
	ask := func(question []byte) func() string {
		return func() string {
			time.Sleep(pause)
			return l.query(question)
		}
	}
	return l.repeat(1, ask(message("", "\x00\x03\x00\x00user\x00nobody\x00database\x00postgres\x00\x00"))) &&
		l.repeat(1, ask(message("Q", "begin\x00"))) &&
		l.repeat(c.parts, ask(message("Q", "select '"+lookalike+"'\x00"))) &&
		l.repeat(1, ask(message("Q", "commit\x00")))
}
