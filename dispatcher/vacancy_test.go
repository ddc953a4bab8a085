package dispatcher

import (
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestAVacancyServesOneCallOfABriskOrCrowdedPoolAndOnlyAtOnce(t *testing.T) {
	var v vacancies
	takes := func(now time.Duration, calls int) bool {
		_, ok := v.take(now, calls)
		return ok
	}
	v.add(vacancy{at: time.Second})
	check.True(t, !takes(time.Second, 1), "a quiet pool has used a vacancy")
	check.True(t, takes(time.Second, briskCalls) && !takes(time.Second, briskCalls), "a vacancy has not served exactly one call")
	v.add(vacancy{at: time.Second})
	check.True(t, !takes(time.Second+2*vacancyTime, briskCalls), "an old vacancy has been used")

	v.noteFullWorker(2 * time.Second)
	offered := 0
	for range 10 * offerEvery {
		if v.add(vacancy{at: 2 * time.Second}); !takes(2*time.Second, 1) {
			offered++
		}
	}
	check.Equal(t, offered, 10)
}
