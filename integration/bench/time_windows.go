package main

import "time"

// processorTime is not measured here, so its rows read 0.
func processorTime() time.Duration { return 0 }
