package object

import (
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestReadableKeepsOnlyTheEscapesThatAreNeeded(t *testing.T) {
	check.Equal(t, Readable(`{"a":"Zo\u00eb \u003c \ud83e\udda6 \\u00eb \u001b \u0022\n"}`), `{"a":"Zoë < 🦦 \\u00eb \u001b \u0022\n"}`)
}
