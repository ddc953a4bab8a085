package main

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"
)

// probeCommand is the health check of an image that has no other program.
func probeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "probe URL", Short: "Succeed if a health endpoint answers 200", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			response, err := (&http.Client{Timeout: 4 * time.Second}).Get(args[0])
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				reason, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // the status says enough
				return fmt.Errorf("%s: %s", response.Status, reason)
			}
			return nil
		},
	}
}
