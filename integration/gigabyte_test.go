package integration

import (
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

const gigabyte = 1 << 30

// noise returns size random bytes, and a function for their checksum once read.
func noise(size int64) (io.Reader, func() uint32) {
	sum := crc32.NewIEEE()
	return io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sum), sum.Sum32
}

func TestAGigabyteGoesThroughEchoInFlatMemory(t *testing.T) {
	check.Long(t, "it moves a gigabyte")
	broker, url := process.Broker(t)
	var workers []*process.Process
	for range 3 {
		w, _ := process.Worker(t, url)
		workers = append(workers, w)
	}
	stdin, feed, err := os.Pipe()
	check.OK(t, err)
	echoed, stdout, err := os.Pipe()
	check.OK(t, err)
	call := process.Command(t, "call", "-s", url, "echo", "input=@-", "-o", "output=-")
	call.Stdin, call.Stdout = stdin, stdout
	call.Begin()
	check.OK(t, stdin.Close())
	check.OK(t, stdout.Close())
	source, sent := noise(gigabyte)
	fed := make(chan error)
	go func() {
		_, err := io.Copy(feed, source)
		fed <- err
	}()

	// All of the output arrives while the input is still open.
	received := crc32.NewIEEE()
	_, err = io.CopyN(received, echoed, gigabyte)
	check.True(t, err == nil, "%v: %s", err, call.Err)
	check.OK(t, <-fed)
	check.Equal(t, received.Sum32(), sent())
	for _, p := range append(workers, call) {
		t.Logf("%s: %d MiB", p.Args[1], p.PeakMiB())
		check.True(t, p.PeakMiB() <= 128, "%s held %d MiB", p.Args[1], p.PeakMiB())
	}
	t.Logf("broker: %d MiB", broker.PeakMiB())
	check.True(t, broker.PeakMiB() <= 256, "the broker held %d MiB", broker.PeakMiB())
	check.OK(t, feed.Close())
	check.Equal(t, call.Exit(), 0)
}

func TestAGigabyteGoesThroughADurableCallInFlatMemory(t *testing.T) {
	check.Long(t, "it stores two gigabytes")
	broker, url := process.Broker(t)
	source, sent := noise(gigabyte)
	received, submit := crc32.NewIEEE(), process.Command(t, "submit", "-s", url, "echo", "input=@-")
	peaks := map[string]int{}
	submit.Stdin = io.MultiReader(source, atEnd(func() { peaks["submit"] = submit.PeakMiB() }))
	check.True(t, submit.Begin().Exit() == 0, "%s", submit.Err)
	peaks["broker, for the input"] = broker.PeakMiB()
	w, _ := process.Worker(t, url)
	attach := process.Command(t, "attach", "-s", url, submit.Await(`\w+`), "-o", "output=-")
	echoed, stdout, err := os.Pipe()
	check.OK(t, err)
	attach.Stdout = stdout
	attach.Begin()
	check.OK(t, stdout.Close())
	_, err = io.CopyN(received, echoed, gigabyte-1<<20)
	check.True(t, err == nil, "%v: %s", err, attach.Err)
	peaks["attach"] = attach.PeakMiB()
	_, err = io.Copy(received, echoed)
	check.OK(t, err)
	check.Equal(t, attach.Exit(), 0)
	check.Equal(t, received.Sum32(), sent())
	peaks["worker"] = w.PeakMiB()
	check.True(t, broker.PeakMiB() <= 256, "the broker held %d MiB", broker.PeakMiB())
	t.Log(peaks, "and the broker, for the output:", broker.PeakMiB())
	for name, peak := range peaks {
		check.True(t, peak <= 128, "%s held %d MiB", name, peak)
	}
}

// atEnd is an empty reader that calls a function.
type atEnd func()

func (f atEnd) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}
