// Runs its arguments in its own place, from another thread than the first.
package main

import (
	"os"
	"runtime"
	"syscall"
)

func init() {
	runtime.LockOSThread()
}

func main() {
	failure := make(chan error)
	go func() { failure <- syscall.Exec(os.Args[1], os.Args[1:], os.Environ()) }()
	panic(<-failure)
}
