package sdk

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

func TestGoVerifiesTheTokensThatPythonIssues(t *testing.T) {
	t.Parallel()
	keyFile := filepath.Join(t.TempDir(), "key.pem")
	issuer := process.Python(t, []string{"cryptography", "pytest"}, filepath.Join("tests", "programs", "tokens.py"), keyFile)
	public, err := auth.ParseKey(strings.TrimSpace(succeeds(t, process.Command(t, "auth", "keygen", keyFile))))
	check.OK(t, err)
	verifier := auth.NewVerifier(auth.Config{Keys: []auth.TrustedKey{{Key: public}}})
	var granted []string
	for text := range strings.FieldsSeq(succeeds(t, issuer)) {
		token, err := auth.ParseToken(text)
		check.OK(t, err)
		id, err := verifier.Verify(token)
		check.OK(t, err)
		check.Equal(t, id.Subject, "zoë")
		check.Equal(t, time.Until(id.Expires).Round(5*time.Minute), 10*time.Minute)
		granted = append(granted, fmt.Sprint(id.Actions, id.Scopes, id.Serve, id.Calls, id.Audience))
	}
	check.Equal(t, granted, []string{
		"[chat] [] [page_*] [] [actionmesh]",
		"[] [] [] [call-1] [actionmesh]",
		"[*] [read] [] [] [actionmesh other]",
		"[] [] [] [] [actionmesh]",
	})
}
