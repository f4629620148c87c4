package main

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"strconv"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// It has no handler for TERM. Port 8080 is served by hand, so that each write is a packet of its own.
func serve() {
	plain := must(net.Listen("tcp", ":8080"))
	secure := http.Server{Handler: http.HandlerFunc(answerSecurely), TLSConfig: selfSigned()}
	go secure.ServeTLS(must(net.Listen("tcp", ":8443")), "", "")
	fmt.Println("> ready")
	for {
		go answerAll(must(plain.Accept()))
	}
}

func selfSigned() *tls.Config {
	key := ed25519.NewKeyFromSeed(noise[:ed25519.SeedSize])
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
}

func number(request *http.Request) int {
	return must(strconv.Atoi(request.URL.RawQuery))
}

func answerSecurely(answer http.ResponseWriter, request *http.Request) {
	time.Sleep(pause)
	answer.Write(content(number(request)))
}

// The sizes take turns at the three kinds of head that a drain can change.
func head(size int) []byte {
	field := []string{"Connection: keep-alive", "Date: Sat, 02 Jan 2027 08:00:00 GMT", "Server: wires"}[size%3]
	return []byte(fmt.Sprintf("HTTP/1.1 200 OK\r\n%s\r\nContent-Length: %d\r\n\r\n", field, size))
}

func answerAll(connection net.Conn) {
	defer connection.Close()
	reader := bufio.NewReader(connection)
	// Returns whether the client is still there.
	writeSlowly := func(parts ...[]byte) bool {
		for _, part := range parts {
			if _, err := connection.Write(part); err != nil {
				return false
			}
			time.Sleep(pause / time.Duration(len(parts)))
		}
		return true
	}
	for {
		request, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		count := number(request)
		switch request.URL.Path {
		case "/size":
			time.Sleep(pause)
			connection.Write(append(head(count), content(count)...))
		case "/upload":
			sum := sha256.New()
			io.Copy(sum, request.Body)
			connection.Write(sum.Sum(head(sha256.Size)))
		case "/heads":
			writeSlowly(head(count * len(lookalike)))
			for ; count > 0 && writeSlowly([]byte(lookalike)); count-- {
			}
		case "/download":
			connection.Write(head(count * downloadPart))
			for ; count > 0 && writeSlowly(content(downloadPart)); count-- {
			}
		case "/events":
			io.WriteString(connection, "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
			size := []byte(fmt.Sprintf("%x\r\n", len(lookalike)))
			for ; count > 0 && writeSlowly(size, []byte(lookalike), []byte("\r\n")); count-- {
			}
			io.WriteString(connection, "0\r\n\r\n")
		case "/socket":
			io.WriteString(connection, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			// Each text frame is echoed. The client's mask is 0.
			frame := make([]byte, 6+len(lookalike))
			for {
				if _, err := io.ReadFull(reader, frame); err != nil {
					return
				}
				writeSlowly([]byte{0x81, byte(len(lookalike))}, frame[6:])
			}
		}
	}
}
