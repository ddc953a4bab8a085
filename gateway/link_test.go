package gateway_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

func tokenForCall(t *testing.T, key ed25519.PrivateKey, id string, life time.Duration) string {
	token, err := auth.Issue(key, auth.Grant{Subject: "page", Calls: []string{id}, Expires: time.Now().Add(life)})
	check.OK(t, err)
	return token.Text()
}

func TestOnlyTheEventsOfACallTakeATokenInTheQuery(t *testing.T) {
	der, err := x509.MarshalPKIXPublicKey(publicKey)
	check.OK(t, err)
	issuer := &gateway.JWT{Keys: pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), Issuer: "idp", Audience: "mesh"}
	claims := jwt.MapClaims{"iss": "idp", "aud": "mesh", "sub": "ann", "exp": time.Now().Add(time.Hour).Unix()}
	signedJWT, err := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(privateKey)
	check.OK(t, err)
	s := open(t, gateway.Config{APIKeys: keys, JWT: issuer, Tokens: verifier})
	s.as(signedJWT).do("GET /calls", "").is(200)
	id, other := s.as("ann-key").submit("upper", `{"text":"a"}`), s.as("ann-key").submit("upper", `{"text":"b"}`)
	token, events := tokenForCall(t, privateKey, id, time.Hour), "GET /calls/"+id+"/events?token="

	s.do(events+token, "").is(200, `"A"`, "[DONE]")
	s.do("GET /calls/"+other+"/events?token="+token, "").is(404)
	s.do(events+token+"&token="+token, "").is(400, "takes one value")
	for _, credential := range []string{"ann-key", signedJWT, ""} {
		s.do(events+credential, "").is(401, "only a token of the mesh")
	}
	_, stranger, _ := ed25519.GenerateKey(nil)
	s.do(events+tokenForCall(t, stranger, id, time.Hour), "").is(401, "not trusted")
	s.do(events+tokenForCall(t, privateKey, id, -time.Minute), "").is(401, "expired")
	for _, route := range routes {
		if route != "GET /calls/x/events" {
			s.do(route+"?token="+token, "").is(401)
		}
	}
}

func TestATokenInTheQueryNeedsATrustedKey(t *testing.T) {
	s := open(t, gateway.Config{APIKeys: keys})
	s.do("GET /calls/x/events?token="+tokenForCall(t, privateKey, "x", time.Hour), "").is(401, "trusts no key")
}
