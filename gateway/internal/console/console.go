// Package console is the gateway's web page. Its files are public and hold no
// data. The page makes calls with the TypeScript SDK, and has routes of its own
// under /console/api/, which change with it.
package console

import (
	"context"
	"embed"
	"net/http"
	"path"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/gateway/internal/httpapi"
	"github.com/actionmesh/actionmesh/internal/demand"
)

//go:generate npm run --prefix ../../../sdk/typescript bundle -- --outfile=../../gateway/internal/console/page/sdk.js

//go:embed page
var page embed.FS

// policy allows the page's own files, and media that it has made from outputs.
// With no trusted types, no script can turn a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob:; media-src blob:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

type console struct {
	core    *door.Core
	meter   *demand.Meter
	edition *edition
}

// Mount opens the console.
func Mount(_ context.Context, core *door.Core) error {
	meter, err := demand.Start(core.Conn)
	if err != nil {
		return err
	}
	core.OnClose(meter.Close)
	c := console{core, meter, new(edition)}
	core.HandlePublic("GET /{$}", http.HandlerFunc(serveFile))
	core.HandlePublic("GET /console/{file}", http.HandlerFunc(serveFile))
	for pattern, handler := range map[string]door.Handler{
		"GET /console/api/overview":           c.overview,
		"GET /console/api/snippets/{name}":    c.snippets,
		"POST /console/api/snippets/{name}":   c.snippets,
		"GET /console/api/figures":            c.figures,
		"GET /console/api/plans":              c.plans,
		"GET /console/api/calls":              c.listCalls,
		"GET /console/api/calls/{id}":         c.inspectCall,
		"GET /console/api/calls/{id}/events":  asOwner(httpapi.CallEvents),
		"GET /console/api/calls/{id}/steps":   asOwner(httpapi.CallSteps),
		"POST /console/api/calls/{id}/cancel": asOwner(httpapi.CancelCall),

		"POST /console/api/calls/{id}/signals/{name}": asOwner(httpapi.SignalCall(core)),
	} {
		core.Handle(pattern, handler)
	}
	return nil
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, page, path.Join("page", path.Clean("/"+r.PathValue("file"))))
}
