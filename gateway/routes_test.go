package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

func TestRoutesArePinned(t *testing.T) {
	// Some routes are there only with JWTs.
	keySet := fmt.Appendf(nil, `{"keys":[{"kty":"OKP","crv":"Ed25519","x":%q}]}`, auth.FormatKey(publicKey))
	s := open(t, gateway.Config{JWT: &gateway.JWT{Issuer: "https://issuer.example", Audience: "mesh", Keys: keySet}})
	check.Golden(t, "testdata/routes.txt", strings.Join(s.gateway.Routes(), "\n")+"\n")
}
