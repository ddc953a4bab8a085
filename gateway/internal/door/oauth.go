package door

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// resourceMetadataPath is where OAuth clients learn who issues tokens, as in RFC 9728.
const resourceMetadataPath = "/.well-known/oauth-protected-resource"

// DescribeResources declares the metadata of the OAuth resources with these path
// patterns, if the gateway accepts JWTs. The empty one is the gateway as a whole.
func (c *Core) DescribeResources(patterns ...string) {
	if c.JWT == nil {
		return
	}
	for _, pattern := range patterns {
		path := strings.TrimSuffix(pattern, "{$}")
		c.resources = append(c.resources, path)
		c.HandlePublic("GET "+resourceMetadataPath+pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			WriteJSON(w, http.StatusOK, oauthex.ProtectedResourceMetadata{
				Resource: BaseURL(r) + path, AuthorizationServers: []string{c.JWT.Issuer},
				BearerMethodsSupported: []string{"header"}, ScopesSupported: c.toolScopes(r),
			})
		}))
	}
}

// challenge tells the client of r how to get a token. Clients check that the
// metadata is of the very resource that they asked for.
func (c *Core) challenge(r *http.Request) string {
	metadata := BaseURL(r) + resourceMetadataPath
	if !slices.Contains(c.resources, r.URL.Path) {
		return fmt.Sprintf("Bearer resource_metadata=%q", metadata)
	}
	challenge := fmt.Sprintf("Bearer resource_metadata=%q", metadata+r.URL.Path)
	if scopes := c.toolScopes(r); len(scopes) > 0 {
		challenge += fmt.Sprintf(", scope=%q", strings.Join(scopes, " "))
	}
	return challenge
}

// toolScopes returns the scopes that the tools of the mesh need, sorted.
func (c *Core) toolScopes(r *http.Request) (scopes []string) {
	current, err := c.catalogue.snapshot(r.Context())
	if err != nil {
		return nil
	}
	for _, entry := range current.entries {
		if entry.isTool() {
			scopes = append(scopes, entry.Schema.Scopes...)
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}
