package backstage

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// DeadlineHeader is an absolute time: milliseconds since the Unix epoch, or
// nanoseconds with the suffix "ns".
const DeadlineHeader = "x-a11-deadline"

// ParseDeadline reads the value of [DeadlineHeader].
func ParseDeadline(text string) (time.Time, error) {
	digits, nanos := strings.CutSuffix(text, "ns")
	count, err := strconv.ParseUint(digits, 10, 63)
	if err != nil {
		return time.Time{}, fmt.Errorf(`header %s is %.40q; want milliseconds since the Unix epoch, or nanoseconds followed by "ns"`, DeadlineHeader, text)
	}
	if nanos {
		return time.Unix(0, int64(count)), nil
	}
	return time.UnixMilli(int64(count)), nil
}
