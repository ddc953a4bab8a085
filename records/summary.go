package records

// A State says how far an action has come.
type State string

// The states of actions.
const (
	Pending               State = "pending"
	Running               State = "running" // or stopped while it ran
	Completed             State = "completed"
	CompletedWithFailures State = "completed_with_failures"
	ActionFailed          State = "failed"  // nothing succeeded, or the action gave up
	ActionSkipped         State = "skipped" // no record reached its tool or went past it
)

// A Summary is the outcome of a run.
type Summary struct {
	// Workflow is the name of the workflow.
	Workflow string `json:"workflow"`
	// Records is how many the input has.
	Records int             `json:"records"`
	Actions []ActionSummary `json:"actions"`
	// Warnings tell of the rows of the input that were odd, but clear enough to read.
	Warnings []Warning `json:"warnings,omitempty"`
}

// A Warning counts the rows of the input that are odd in one way.
type Warning struct {
	// Message says how such rows were read.
	Message string `json:"message"`
	Rows    int    `json:"rows"`
	// File and Line are the place of the first.
	File string `json:"file"`
	Line int    `json:"line"`
}

func (s *Summary) warn(file string, line int, message string) {
	for i := range s.Warnings {
		if s.Warnings[i].Message == message {
			s.Warnings[i].Rows++
			return
		}
	}
	s.Warnings = append(s.Warnings, Warning{Message: message, Rows: 1, File: file, Line: line})
}

// An ActionSummary is the outcome of one action.
type ActionSummary struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Counts are the records that came to the action, by their status.
	Counts map[Status]int `json:"counts,omitempty"`
	// Rows is how many the output has.
	Rows int `json:"rows"`
	// Reused is how many records had their result from an earlier run.
	Reused int `json:"reused,omitempty"`
	// Warnings is how many records went on although their guard was false or could
	// not be evaluated, or although a model's answer was cut short or not valid.
	Warnings int `json:"warnings,omitempty"`
	// FirstFailure is the first record that failed, if any did.
	FirstFailure *Note `json:"first_failure,omitempty"`
	// Error says why the action gave up, if it did.
	Error string `json:"error,omitempty"`
}

// Failures returns how many records failed or were exhausted.
func (a ActionSummary) Failures() int { return a.Counts[Failed] + a.Counts[Exhausted] }

func (a ActionSummary) finalState() State {
	progressed := a.Counts[Success]+a.Counts[Skipped] > 0
	switch {
	case a.Error != "" || a.Failures() > 0 && !progressed:
		return ActionFailed
	case a.Failures() > 0:
		return CompletedWithFailures
	case progressed:
		return Completed
	}
	return ActionSkipped
}

// ExitCode returns 1 if an action failed, 3 if only records did, and otherwise 0.
func (s *Summary) ExitCode() (code int) {
	for _, action := range s.Actions {
		switch action.State {
		case ActionFailed:
			return 1
		case CompletedWithFailures:
			code = 3
		}
	}
	return code
}
