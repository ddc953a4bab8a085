//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"
)

func notifyOfBrokerSignals(reload, lameDuck chan<- os.Signal) {
	signal.Notify(reload, syscall.SIGHUP)
	signal.Notify(lameDuck, syscall.SIGUSR2)
}
