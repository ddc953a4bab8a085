// Package example gives the examples of the public packages a broker to run against.
package example

import (
	"log"

	"github.com/actionmesh/actionmesh/internal/broker"
)

// Broker starts a broker on loopback, and returns its URL and what stops it.
func Broker() (url string, stop func()) {
	b, err := broker.Start(broker.Config{Listen: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	return b.ClientURL(), b.Close
}
