package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"embed"
	"io"
	"io/fs"
	"net/http"
	"time"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/mesh/auth"
	"github.com/actionmesh/actionmesh/transport"
)

//go:embed page
var files embed.FS

// newSite returns the page, the SDK, a gateway, and the route that gives the page a token for it.
func newSite(ctx context.Context, conn *transport.Conn, sdk string) (http.Handler, error) {
	public, private, _ := ed25519.GenerateKey(nil) // it never fails
	g, err := gateway.New(ctx, conn, gateway.Config{Tokens: auth.NewVerifier(auth.Config{Keys: []auth.TrustedKey{{Key: public}}})})
	if err != nil {
		return nil, err
	}
	page, _ := fs.Sub(files, "page") // the name is valid
	routes := http.NewServeMux()
	routes.Handle("/", http.FileServerFS(page))
	routes.Handle("/sdk/", http.StripPrefix("/sdk", http.FileServer(http.Dir(sdk))))
	routes.Handle("/mesh/", http.StripPrefix("/mesh", g))
	routes.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		token, err := auth.Issue(private, auth.Grant{
			Subject: visitor(w, r), Actions: []string{"listen", "chat"}, Expires: time.Now().Add(10 * time.Minute),
		})
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, token.Text()) // the page may have left
	})
	return routes, nil
}

// visitor stands in for a login. A durable call belongs to its subject, so the name must outlast a reload.
func visitor(w http.ResponseWriter, r *http.Request) string {
	cookie, err := r.Cookie("visitor")
	if err != nil {
		cookie = &http.Cookie{Name: "visitor", Value: rand.Text(), HttpOnly: true, SameSite: http.SameSiteStrictMode}
		http.SetCookie(w, cookie)
	}
	return "visitor-" + cookie.Value
}
