package history

import (
	"context"
	"maps"
	"sync"
	"time"
)

const (
	// Span is how far back the figures go, and Step the shortest time that they tell apart.
	Span, Step = time.Hour, 5 * time.Second
	// cellsKept bounds a reader's memory, at about 40 MB. Past it, the oldest steps are forgotten.
	cellsKept = 100_000
)

// A Point is the calls that have ended in the Length of time after From.
type Point struct {
	From   time.Time
	Length time.Duration
	Tally
}

// PerSecond returns a count of the point's as a rate.
func (p *Point) PerSecond(count int64) float64 { return float64(count) / p.Length.Seconds() }

// MeanWaiting returns how many live calls have waited, on average.
func (p *Point) MeanWaiting() float64 { return float64(p.Waiting) / float64(p.Length) }

// A figureTable is a reader's copy of the figures, which it brings up to date for each question.
type figureTable struct {
	mu sync.Mutex
	// read says how far the stream has been read.
	read extent
	// steps has a tally for each action, by the number of the step since the Unix epoch.
	steps map[int64]map[string]*Tally
	cells int
	// oldest is the first step that has not been forgotten.
	oldest int64
}

func stepOf(t time.Time) int64 { return t.UnixNano() / int64(Step) }

// Chart returns that many points, each of a length that is a multiple of [Step], for each
// group of actions that has had a call. The last point ends now, and so may be up to a
// Step longer than the others. group names an action's group, or says that it is left out.
func (s *Store) Chart(ctx context.Context, points int, length time.Duration, group func(action string) (string, bool)) (map[string][]Point, error) {
	t := &s.figures
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := s.updateFigures(ctx); err != nil {
		return nil, err
	}
	now, steps := t.read.now, int64(length/Step)
	first := stepOf(now) - int64(points)*steps
	chart := map[string][]Point{}
	for step, tallies := range t.steps {
		if step < first {
			continue
		}
		for action, tally := range tallies {
			name, shown := group(action)
			if !shown {
				continue
			}
			if chart[name] == nil {
				chart[name] = emptyPoints(points, time.Unix(0, first*int64(Step)), length, now)
			}
			chart[name][min(int((step-first)/steps), points-1)].add(tally)
		}
	}
	return chart, nil
}

func emptyPoints(count int, from time.Time, length time.Duration, now time.Time) []Point {
	points := make([]Point, count)
	for i := range points {
		points[i] = Point{From: from.Add(time.Duration(i) * length), Length: length}
	}
	last := &points[count-1]
	last.Length = now.Sub(last.From)
	return points
}

// updateFigures reads the batches that are new. Hold the table's mu.
func (s *Store) updateFigures(ctx context.Context) error {
	t := &s.figures
	e, err := s.extentOf(ctx, figures)
	if err != nil {
		return err
	}
	if t.steps == nil || !t.read.created.Equal(e.created) {
		t.read, t.steps, t.cells, t.oldest = extent{created: e.created}, map[int64]map[string]*Tally{}, 0, 0
	}
	t.read.now = e.now
	t.forgetBefore(stepOf(e.now.Add(-Span - Step)))
	for from := max(t.read.last+1, e.first); from <= e.last; from = t.read.last + 1 {
		batches, err := s.read(ctx, figures, from, min(e.last, from+pageBatches))
		if err != nil || len(batches) == 0 {
			return err
		}
		for _, b := range batches {
			t.add(b)
		}
	}
	return nil
}

func (t *figureTable) add(b stored) {
	t.read.last = b.sequence
	step := stepOf(b.time)
	if step < t.oldest {
		return
	}
	if t.steps[step] == nil {
		t.steps[step] = map[string]*Tally{}
	}
	for action, tally := range b.Tallies {
		if tally == nil {
			continue
		} else if t.steps[step][action] == nil {
			t.steps[step][action] = new(Tally)
			t.cells++
		}
		t.steps[step][action].add(tally)
	}
	for t.cells > cellsKept {
		t.forgetBefore(t.oldest + 1)
	}
}

func (t *figureTable) forgetBefore(oldest int64) {
	t.oldest = max(t.oldest, oldest)
	maps.DeleteFunc(t.steps, func(step int64, tallies map[string]*Tally) bool {
		if step < t.oldest {
			t.cells -= len(tallies)
		}
		return step < t.oldest
	})
}
