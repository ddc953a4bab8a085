package queue

// A feed counts what has been read, for the link that fills a queue and hands
// out credit for it.
type feed struct {
	feeder      Waker
	freed, mark Amount
	woken       bool
}

func (f *feed) free(cost Amount) {
	f.freed = f.freed.Plus(cost)
	if !f.woken && f.freed.Reaches(f.mark) {
		f.woken = true
		f.feeder.Wake()
	}
}

// Feed has feeder woken when the reader has freed mark. A nil feeder ends that.
func (q *Queue) Feed(feeder Waker, mark Amount) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.feed = nil
	if feeder != nil {
		q.feed = &feed{feeder: feeder, mark: mark}
	}
}

// Freed returns what was read since it was last called and what is unread, and
// sets the next mark.
func (q *Queue) Freed(mark Amount) (freed, held Amount) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.feed == nil {
		return Amount{}, q.held
	}
	// After a rewind the count is negative until the reader has caught up.
	freed = Amount{max(q.feed.freed.Bytes, 0), max(q.feed.freed.Chunks, 0)}
	*q.feed = feed{feeder: q.feed.feeder, mark: mark, freed: q.feed.freed.Minus(freed)}
	return freed, q.held
}
