package cron

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

const shown = "2006-01-02 15:04 -07:00"

// ticks returns the ticks after a time, as the zone's clocks show them.
func ticks(t *testing.T, expression, zone, after string, count int) (all []string) {
	t.Helper()
	spec, err := Parse(expression, zone)
	check.OK(t, err)
	tick, err := time.Parse(shown, after)
	check.OK(t, err)
	for range count {
		tick = spec.Next(tick)
		all = append(all, tick.In(spec.zone).Format(shown))
	}
	return all
}

func TestTicksThroughChangesOfTheClocks(t *testing.T) {
	for name, c := range map[string]struct {
		expression, zone, after string
		want                    []string
	}{
		"a skipped time ticks at the jump": {"30 2 * * *", "America/New_York", "2027-03-13 12:00 -05:00", []string{"2027-03-14 03:00 -04:00", "2027-03-15 02:30 -04:00"}},
		"skipped times tick once":          {"*/20 2 * * *", "Europe/Paris", "2027-03-28 00:00 +01:00", []string{"2027-03-28 03:00 +02:00", "2027-03-29 02:00 +02:00"}},
		"a repeated time ticks once":       {"30 2 * * *", "Europe/Paris", "2027-10-31 00:00 +02:00", []string{"2027-10-31 02:30 +02:00", "2027-11-01 02:30 +01:00"}},
		"asked within the repeat":          {"30 2 * * *", "Europe/Paris", "2027-10-31 02:10 +01:00", []string{"2027-11-01 02:30 +01:00"}},
		"every hour goes by real time":     {"30 * * * *", "Europe/Paris", "2027-10-31 02:00 +02:00", []string{"2027-10-31 02:30 +02:00", "2027-10-31 02:30 +01:00", "2027-10-31 03:30 +01:00"}},
		"a skipped midnight":               {"@daily", "America/Sao_Paulo", "2018-11-03 12:00 -03:00", []string{"2018-11-04 01:00 -02:00", "2018-11-05 00:00 -02:00"}},
		"a jump of half an hour":           {"15 2 * * *", "Australia/Lord_Howe", "2027-10-03 00:00 +10:30", []string{"2027-10-03 02:30 +11:00", "2027-10-04 02:15 +11:00"}},
		"a skipped day":                    {"0 9 * * *", "Pacific/Apia", "2011-12-29 12:00 -10:00", []string{"2011-12-31 00:00 +14:00", "2011-12-31 09:00 +14:00"}},
		"an interval ignores the clocks":   {"@every 24h", "Europe/Paris", "2027-03-27 12:00 +01:00", []string{"2027-03-28 13:00 +02:00"}},
		"the end of a leap year":           {"0 9 * * *", "Europe/Paris", "2040-12-30 12:00 +01:00", []string{"2040-12-31 09:00 +01:00", "2041-01-01 09:00 +01:00"}},
		"Sunday as 7":                      {"0 9 * * 6-7", "", "2027-01-01 12:00 +00:00", []string{"2027-01-02 09:00 +00:00", "2027-01-03 09:00 +00:00", "2027-01-09 09:00 +00:00"}},
	} {
		t.Run(name, func(t *testing.T) { check.Equal(t, ticks(t, c.expression, c.zone, c.after, len(c.want)), c.want) })
	}
}

var zones = []string{"UTC", "America/New_York", "Europe/Paris", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Asia/Kathmandu", "Africa/Casablanca", "Antarctica/Troll"}

func TestEachDayGetsOneDailyTick(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		// Clocks change in the small hours.
		expression, zone := fmt.Sprintf("%d %d * * *", random.IntN(4)*15, random.IntN(4)), zones[random.IntN(len(zones))]
		spec, err := Parse(expression, zone)
		check.OK(t, err)
		day := time.Date(2024+random.IntN(20), time.June, 1, 12, 0, 0, 0, spec.zone)
		for tick, n := day, 1; n <= 366; n++ {
			tick = spec.Next(tick)
			got, want := tick.In(spec.zone).Format(time.DateOnly), day.AddDate(0, 0, n).Format(time.DateOnly)
			check.True(t, got == want, "%q in %s: the tick of %s is at %v", expression, zone, want, tick)
		}
	}
}

func TestTicksIncreaseAndDoNotDependOnWhenTheyAreAskedFor(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, zone := range zones {
		for _, expression := range []string{"*/30 * * * *", "15 * * * *", "0,45 0-3,23 * * *", "0 * * * 0", "30 2 * * 0"} {
			spec, err := Parse(expression, zone)
			check.OK(t, err)
			for tick := time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC); tick.Year() == 2027; {
				next := spec.Next(tick)
				check.True(t, next.After(tick), "%q in %s: %v follows %v", expression, zone, next, tick)
				between := tick.Add(time.Duration(random.Int64N(int64(next.Sub(tick)))))
				check.True(t, spec.Next(between).Equal(next), "%q in %s: the tick after %v is %v, not %v", expression, zone, between, spec.Next(between), next)
				tick = next
			}
		}
	}
}

func TestWhatIsNoScheduleIsRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"", "", "not a cron expression"}, {"* * * *", "", "not a cron expression"}, {"61 * * * *", "", "not a cron expression"},
		{"@every 1500ms", "", "whole seconds"}, {"@every -1h", "", "whole seconds"}, {"TZ=UTC", "", "given by itself"},
		{", * * * * *", "", "only commas"}, {"0 0 30 2 *", "", "no tick"}, {"@daily", "Local", "not a time zone"}, {"@daily", "Paris", "not a time zone"},
	} {
		_, err := Parse(c[0], c[1])
		check.Contains(t, fmt.Sprint(err), c[2])
	}
}
