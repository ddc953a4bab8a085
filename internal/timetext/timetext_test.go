package timetext

import (
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1h 30m": 90 * time.Minute, "1.5H": 90 * time.Minute,
		" 250 ms ": 250 * time.Millisecond, "30d": 30 * day, "1d 12h": 36 * time.Hour, "99999d": 99999 * day,
	} {
		got, err := Duration(text)
		check.True(t, err == nil && got == want, "%q is %v, %v", text, got, err)
	}
	for _, text := range []string{"", "30", "d", "-1h", "-1d", "1d-1h", "1.5d", "1,5h", "2 weeks", "1h1d", "100000d", "99999d2000000h"} {
		_, err := Duration(text)
		check.Contains(t, fmt.Sprint(err), "is not a duration", text)
	}
}

func TestTimesAsPeopleTypeThem(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	check.OK(t, err)
	for want, texts := range map[string][]string{
		"2027-03-31T12:00:00Z": {
			"2027-03-31T12:00:00Z", "2027-03-31t12:00z", "2027-03-31 12:00 UTC", " 2027/03/31 14:00 ", "2027-03-31 14:00:00",
			"2027-03-31T14:00+02:00", "2027-03-31 14:00:00 +0200", "2027-03-31 14:00:00+02", "2027-03-31 7:00 -05:00",
		},
		"2027-03-31T12:00:00.25Z": {"2027-03-31T12:00:00.250Z"},
		"2027-03-30T22:00:00Z":    {"2027-03-31"},
		"2027-03-28T01:00:00Z":    {"2027-03-28 03:00"},
		"2027-10-31T01:30:00Z":    {"2027-10-31 02:30 +01:00"},
	} {
		for _, text := range texts {
			got, err := Time(text, paris)
			check.True(t, err == nil && got.UTC().Format(time.RFC3339Nano) == want, "%q is %v, %v", text, got, err)
		}
	}
	for text, why := range map[string]string{
		"": "year first", "03/04/2027": "year first", "14:00": "year first", "2027-02-30": "year first", "2027-03-31 14:00 EST": "year first",
		"2027-03-28 02:30": "clocks change", "2027-10-31 02:30": "clocks change",
	} {
		_, err := Time(text, paris)
		check.Contains(t, fmt.Sprint(err), why, text)
	}
	_, err = Time("2027-03-31 14:00", nil)
	check.Contains(t, fmt.Sprint(err), "needs an offset")
}

func TestAStartIsADurationOrATime(t *testing.T) {
	start, err := Start("", "", nil)
	check.True(t, err == nil && start.IsZero(), "no start is %v, %v", start, err)
	earliest := time.Now().Add(48 * time.Hour)
	start, err = Start("2d", "", nil)
	check.True(t, err == nil && !start.Before(earliest) && time.Until(start) <= 48*time.Hour, "in two days is %v, %v", start, err)
	start, err = Start("", "2027-03-31", time.UTC)
	check.True(t, err == nil && start.Equal(time.Date(2027, time.March, 31, 0, 0, 0, 0, time.UTC)), "the date is %v, %v", start, err)
	_, err = Start("1h", "2027-03-31", time.UTC)
	check.Contains(t, fmt.Sprint(err), "both are given")
}
