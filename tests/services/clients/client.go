// Eight clients that POST on kept connections until a file `end` exists. Each result is a line.
package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
)

func post(client *http.Client) string {
	answer, err := client.Post("http://127.0.0.1:8080/work?ms=50", "text/plain", strings.NewReader("order"))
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

func main() {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}
	var clients sync.WaitGroup
	for i := 0; i < 8; i++ {
		clients.Add(1)
		go func() {
			defer clients.Done()
			for !hasEnded() {
				fmt.Println(post(client))
			}
		}()
	}
	clients.Wait()
}
