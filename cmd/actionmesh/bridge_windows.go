package main

import (
	"context"
	"os"
)

// interruptible has nothing to do: closing a pipe cancels its reads and writes.
func interruptible(file *os.File) *os.File { return file }

// watchParent has nothing to do: with no fork, the pipes end with the parent.
func watchParent(context.Context, context.CancelCauseFunc) {}
