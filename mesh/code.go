package mesh

import "strconv"

// A Code classifies the outcome of a call. The numbers and names are gRPC's.
type Code uint8

// The canonical codes.
const (
	OK                 Code = iota // not an error
	Canceled                       // the caller gave up
	Unknown                        // an error that carries no code
	InvalidArgument                // the request is wrong, whatever the state of the system
	DeadlineExceeded               // time ran out
	NotFound                       // no such action or thing
	AlreadyExists                  // the thing to create exists
	PermissionDenied               // the caller may not do this
	ResourceExhausted              // a limit or a quota was reached
	FailedPrecondition             // the system is not in the state that the request needs
	Aborted                        // a conflict ended the work
	OutOfRange                     // a position lies outside what is there
	Unimplemented                  // not supported
	Internal                       // a bug, such as a panic
	Unavailable                    // a worker or the broker cannot be reached
	DataLoss                       // data was lost or corrupted
	Unauthenticated                // the caller's identity is missing or invalid
)

var codeNames = [...]string{
	"OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND",
	"ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED",
	"OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
}

// String returns the canonical name, such as NOT_FOUND.
func (c Code) String() string {
	if int(c) < len(codeNames) {
		return codeNames[c]
	}
	return "CODE_" + strconv.Itoa(int(c))
}
