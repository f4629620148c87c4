// Clients that POST on kept connections until a file `end` exists. Each result is a line, with the
// seconds that the request took.
package main

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

var (
	count   = flag.Int("clients", 8, "how many there are")
	ms      = flag.Int("ms", 50, "how long the server works on a request")
	pause   = flag.Duration("pause", 0, "between the requests of one client, which then has a pool of its own")
	timeout = flag.Duration("timeout", 0, "of a request")
)

func post(client *http.Client) string {
	url := fmt.Sprintf("http://127.0.0.1:8080/work?ms=%d", *ms)
	answer, err := client.Post(url, "text/plain", strings.NewReader("order"))
	if err != nil {
		return "failed"
	}
	defer answer.Body.Close()
	body, _ := io.ReadAll(answer.Body)
	return string(body)
}

func hasEnded() bool {
	_, err := os.Stat("end")
	return err == nil
}

func newClient() *http.Client {
	return &http.Client{Timeout: *timeout, Transport: &http.Transport{MaxIdleConnsPerHost: *count}}
}

func main() {
	flag.Parse()
	client := newClient()
	var clients sync.WaitGroup
	for i := 0; i < *count; i++ {
		if *pause > 0 {
			client = newClient()
		}
		clients.Add(1)
		go func(client *http.Client) {
			defer clients.Done()
			for !hasEnded() {
				began := time.Now()
				result := post(client)
				fmt.Println(result, time.Since(began).Seconds())
				time.Sleep(*pause)
			}
		}(client)
		// The requests are spread evenly.
		time.Sleep((*pause + time.Duration(*ms)*time.Millisecond) / time.Duration(*count))
	}
	clients.Wait()
}
