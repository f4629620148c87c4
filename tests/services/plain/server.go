// A plain Go server. With the argument `graceful` it finishes its requests on TERM.
package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

func work(answer http.ResponseWriter, request *http.Request) {
	fmt.Println("> started")
	ms, _ := strconv.Atoi(request.URL.Query().Get("ms"))
	time.Sleep(time.Duration(ms) * time.Millisecond)
	fmt.Fprint(answer, "done")
}

func main() {
	asked := make(chan os.Signal, 1)
	if os.Args[1] == "graceful" {
		signal.Notify(asked, syscall.SIGTERM)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:8080")
	if err != nil {
		panic(err)
	}
	server := http.Server{Handler: http.HandlerFunc(work)}
	go server.Serve(listener)
	fmt.Println("> ready")
	<-asked
	server.Shutdown(context.Background())
}
