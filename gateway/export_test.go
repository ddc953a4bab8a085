package gateway

func (g *Gateway) Routes() []string { return g.core.Routes() }
