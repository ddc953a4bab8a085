package mcpapi

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestAQuietCallStillReportsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var heard []string
		p := startProgress(func(params *mcp.ProgressNotificationParams) {
			heard = append(heard, fmt.Sprintf("%v %.3f/%v", time.Since(start), params.Progress, params.Total))
		})
		time.Sleep(20 * time.Second)
		p.report(3, 10, "")
		time.Sleep(40 * time.Second)
		p.stop()
		time.Sleep(time.Minute)
		check.Equal(t, heard, []string{"15s 0.000/0", "20s 3.000/10", "35s 3.001/10", "50s 3.002/10"})
	})
}
