// Package auth carries a caller's identity to handlers, in the "x-a11-auth" header.
//
// A [Token] is a chain of up to eight statements, each a JWS signed with Ed25519.
// The first names the subject and is signed by a key that workers trust. Each
// further one is signed by the holder that the one before names, and can only
// narrow what that grants. A chain can be used only if its last statement names
// no holder, so nobody can drop statements to get a wider grant back.
// docs/reference/identity.md has the claims.
package auth

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"log/slog"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/actionmesh/actionmesh/internal/msgscan"
	"github.com/actionmesh/actionmesh/mesh"
)

// Header carries the token of a call. Nested calls inherit it.
const Header = "x-a11-auth"

const (
	textPrefix    = "a11-auth/1."
	maxStatements = 8
	maxBytes      = 16384
)

var base64URL = base64.RawURLEncoding.Strict()

// A Token is a chain of signed statements. Whoever has one can use it, so it
// prints and logs as its fingerprint. [Token.Text] reveals it.
type Token struct {
	// envelope returns the MessagePack form. Printing cannot see into a function.
	envelope func() string
}

type envelope struct {
	_msgpack   struct{} `msgpack:",as_array"` //nolint:unused // read by the codec
	Version    int
	Statements []string
}

func tokenOf(statements []string) (Token, error) {
	data, _ := msgpack.Marshal(&envelope{Version: 1, Statements: statements}) // all of its types can be encoded
	if len(statements) < 1 || len(statements) > maxStatements || len(data) > maxBytes {
		return Token{}, mesh.Errorf(mesh.InvalidArgument, "a token has 1 to %d statements, in at most %d bytes", maxStatements, maxBytes)
	}
	text := string(data)
	return Token{func() string { return text }}, nil
}

// ParseToken reads the result of [Token.Text], or the value of the [Header].
// It verifies nothing.
func ParseToken(text string) (Token, error) {
	malformed := mesh.Errorf(mesh.InvalidArgument, "the token is not an %sENVELOPE of compact JWS statements", textPrefix)
	data := []byte(text)
	if encoded, isText := strings.CutPrefix(strings.TrimSpace(text), textPrefix); isText {
		var err error
		if data, err = base64URL.DecodeString(encoded); err != nil {
			return Token{}, malformed
		}
	}
	var e envelope
	if _, err := msgscan.Size(data); len(data) > maxBytes || err != nil || msgpack.Unmarshal(data, &e) != nil {
		return Token{}, malformed
	}
	for _, statement := range e.Statements {
		if strings.Count(statement, ".") != 2 || strings.ContainsFunc(statement, func(r rune) bool { return r > '~' }) {
			return Token{}, malformed
		}
	}
	token, err := tokenOf(e.Statements)
	if err == nil && !bytes.Equal(token.bytes(), data) { // another version, or not the shortest form
		return Token{}, malformed
	}
	return token, err
}

func (t Token) bytes() []byte {
	if t.envelope == nil {
		return nil
	}
	return []byte(t.envelope())
}

func (t Token) statements() []string {
	var e envelope
	_ = msgpack.Unmarshal(t.bytes(), &e) // the zero Token has none
	return e.Statements
}

// Text returns the token in the form for files, variables and HTTP headers.
func (t Token) Text() string { return textPrefix + base64URL.EncodeToString(t.bytes()) }

// Fingerprint identifies the token, and is no secret.
func (t Token) Fingerprint() string { return digest(t.bytes()) }

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64URL.EncodeToString(sum[:])
}

// String returns the fingerprint, and not the token.
func (t Token) String() string { return "token " + t.Fingerprint() }

// LogValue returns the fingerprint, and not the token.
func (t Token) LogValue() slog.Value { return slog.StringValue(t.String()) }

// WithToken makes a call with the identity in token.
func WithToken(token Token) mesh.CallOption { return mesh.WithHeader(Header, string(token.bytes())) }
