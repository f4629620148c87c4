// A server and its clients, which check every byte that they receive.
//
// Usage: wires serve
//
//	wires finite|endless HOST [postgresql|redis]
//
// Each client works until its connection is refused or it loses something. It prints a line with its
// kind and the result of each piece of work: done, told (done, and told to close), again (it has to
// be asked for again), lost or corrupt. Under `endless`, no stream or session ends by itself.
package main

import (
	"math/rand"
	"os"
	"time"
)

// What a drain would change, if it took this for the head of an answer.
const lookalike = "HTTP/1.1 200 OK\r\nDate: Sat, 02 Jan 2027 08:00:00 GMT\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n"

const (
	pause = 50 * time.Millisecond
	// A stream or a session has this many parts.
	usualParts   = 20
	downloadPart = 256 << 10
)

var noise = func() []byte {
	all := make([]byte, 1<<20)
	rand.New(rand.NewSource(1)).Read(all)
	return all
}()

// The body of this size. It begins like a head.
func content(size int) []byte {
	return append([]byte(lookalike), noise[:size]...)[:size]
}

func main() {
	if os.Args[1] == "serve" {
		serve()
	}
	clients := clients{host: os.Args[2], parts: usualParts}
	if os.Args[1] == "endless" {
		clients.parts = 1 << 20
	}
	clients.run(append(os.Args, "")[3])
}
