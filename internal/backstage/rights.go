package backstage

// The headers that narrow what a call may use. The gateway sets them, and Flow
// keeps sent flows within them. Neither can grant anything, so they need no
// signature.
const (
	// ActionsHeader holds the patterns of a caller that may not call everything,
	// as a JSON array.
	ActionsHeader = "x-a11-auth-actions"
	// AllowedToolsHeader limits the tools that a model may use.
	AllowedToolsHeader = "x-a11-allowed-llm-actions"
)
