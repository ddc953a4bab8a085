package link

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

const lease, step = 10 * time.Second, 50 * time.Millisecond

// A packet is a batch, or with seq 0 an acknowledgement or a probe.
type packet struct {
	to       int
	due      time.Duration
	seq, ack int64
	body     []byte
	probe    bool
}

// A simulation is two ends of a link and a network that loses, repeats and
// reorders packets, and sometimes loses all of them, as a restart does.
type simulation struct {
	random    *rand.Rand
	now       time.Duration
	faulty    bool
	ends      [2]Link
	network   []packet
	sent, got [2][]string
}

func (s *simulation) post(from int, p packet) {
	p.to, p.ack = 1-from, s.ends[from].Ack()
	copies := 1
	if s.faulty {
		copies = []int{0, 1, 1, 1, 2}[s.random.IntN(5)]
	}
	for range copies {
		p.due = s.now + time.Duration(s.random.IntN(6))*step
		s.network = append(s.network, p)
	}
}

func (s *simulation) resend(from int, batches []Batch) {
	for _, b := range batches {
		s.post(from, packet{seq: b.Seq, body: b.Message})
	}
}

// send cuts a body into batches. One that goes on ends in a plus.
func (s *simulation) send(from int) {
	var body string
	for parts := 1 + s.random.IntN(3); parts > 0; parts-- {
		part := fmt.Sprint(s.random.Int(), []string{".", "+"}[min(parts-1, 1)])
		body += part
		s.ends[from].Send(s.now, []byte(part))
		s.post(from, packet{seq: s.ends[from].Numbered(), body: []byte(part)})
	}
	s.sent[from] = append(s.sent[from], body)
}

func (s *simulation) advance(t *testing.T) {
	s.now += step
	arrivals := s.network
	s.network = nil
	s.random.Shuffle(len(arrivals), func(i, j int) { arrivals[i], arrivals[j] = arrivals[j], arrivals[i] })
	for _, p := range arrivals {
		if p.due > s.now {
			s.network = append(s.network, p)
			continue
		}
		end := &s.ends[p.to]
		s.resend(p.to, end.Heard(s.now, p.ack, func(message []byte) {}))
		if p.seq > 0 {
			check.OK(t, end.Receive(p.seq, p.body, bytes.HasSuffix(p.body, []byte("+")), func(body []byte) error {
				s.got[1-p.to] = append(s.got[1-p.to], string(body))
				return nil
			}))
		} else if p.probe {
			s.post(p.to, packet{})
		}
	}
	for i := range s.ends {
		due := s.ends[i].Tick(s.now, 2*step, true)
		check.True(t, !due.Silent && !due.Stalled, "end %d gave up on a link that works, at %v", i, s.now)
		if s.resend(i, due.Resend); due.Probe || due.Ack {
			s.post(i, packet{probe: due.Probe})
		}
	}
}

func TestEveryBodyArrivesOnceAndInOrder(t *testing.T) {
	for seed := range uint64(200) {
		s := &simulation{random: rand.New(rand.NewPCG(seed, 0)), faulty: true, ends: [2]Link{New(0, lease, 1), New(0, lease, 1)}}
		for range 300 {
			if s.random.IntN(2) == 0 {
				s.send(s.random.IntN(2))
			}
			if s.random.IntN(100) == 0 {
				s.network = nil
				s.ends[s.random.IntN(2)].Resume(s.now)
			}
			s.advance(t)
		}
		s.faulty = false
		for range 100 {
			s.advance(t)
		}
		for i := range s.ends {
			bytes, batches := s.ends[i].InFlight()
			check.True(t, slices.Equal(s.got[i], s.sent[i]) && bytes+batches == 0,
				"seed %d: %d of %d bodies arrived, and %d batches are still held", seed, len(s.got[i]), len(s.sent[i]), batches)
		}
	}
}

// firstTick returns when a tick first meets the condition.
func firstTick(l *Link, each func(now time.Duration), condition func(Due) bool) (now time.Duration) {
	for ; now < time.Hour && !condition(l.Tick(now, 2*step, true)); now += step {
		each(now)
	}
	return now
}

func TestSilenceIsNoticedWithinTheLease(t *testing.T) {
	l := New(0, lease, 1)
	check.Equal(t, firstTick(&l, func(time.Duration) {}, func(d Due) bool { return d.Silent }), lease-2*step)
}

func TestALivePeerThatReceivesNothingStallsTheLink(t *testing.T) {
	l := New(0, lease, 1)
	l.Send(0, []byte("lost"))
	check.Equal(t, firstTick(&l, func(now time.Duration) { l.Heard(now, 0, nil) }, func(d Due) bool { return d.Stalled || d.Silent }), 3*lease)
}

func TestABodyOverItsLimitIsRefused(t *testing.T) {
	l := New(0, lease, 1)
	check.Equal(t, l.Receive(1, make([]byte, maxBody+1), true, nil), ErrOversize)
}
