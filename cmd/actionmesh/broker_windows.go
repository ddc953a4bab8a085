package main

import "os"

// notifyOfBrokerSignals does nothing, since Windows has neither signal.
func notifyOfBrokerSignals(_, _ chan<- os.Signal) {}
