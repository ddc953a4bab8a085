package gateway_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestARetiredKeyDoesNotDelayANewOne(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	var published atomic.Value
	var fetches atomic.Int64
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		if published.Load() == "" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q}]}`, published.Load(), base64.RawURLEncoding.EncodeToString(public))
	}))
	t.Cleanup(issuer.Close)
	published.Store("old")
	s := open(t, gateway.Config{JWT: &gateway.JWT{Issuer: "issuer", Audience: "mesh", KeysURL: issuer.URL}})
	withKey := func(id string) answer {
		token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{"iss": "issuer", "aud": "mesh", "sub": "jo", "exp": time.Now().Add(time.Hour).Unix()})
		token.Header["kid"] = id
		text, err := token.SignedString(private)
		check.OK(t, err)
		return s.as(text).do("GET /actions", "")
	}

	start := time.Now()
	published.Store("")
	withKey("retired").is(401, `no key with the id "retired"`)
	withKey("old").is(200) // the fetch that failed has left the keys as they were

	published.Store("new")
	withKey("new").is(200)

	var strangers sync.WaitGroup
	for i := range 100 {
		strangers.Go(func() { withKey(fmt.Sprint("unknown", i)).is(401) })
	}
	strangers.Wait()
	withKey("new").is(200)
	most := 2 + int64(time.Since(start)/limit.KeysPause) // one at the start, and one with no pause
	check.True(t, fetches.Load() <= most, "the keys were fetched %d times, want at most %d", fetches.Load(), most)
}
