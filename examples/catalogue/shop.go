package main

import (
	"context"
	"sync"

	"github.com/actionmesh/actionmesh/mesh"
)

type Item struct {
	Name string `json:"item" jsonschema:"The name of an item, such as tea."`
}

type Delivery struct {
	Name  string `json:"item"`
	Count int    `json:"count"`
}

// A shop's three functions are tools.
type shop struct {
	mu    sync.Mutex
	stock map[string]int
}

var prices = map[string]float64{"tea": 4.5, "coffee": 7}

func (s *shop) bindings() []mesh.Binding {
	return []mesh.Binding{
		mesh.Func("price", price, mesh.WithDescription("Gives the price of an item."), mesh.ReadOnly()),
		mesh.Func("stock", s.count, mesh.WithDescription("Counts an item in stock."), mesh.ReadOnly()),
		mesh.Func("restock", s.add, mesh.WithDescription("Adds a delivery to the stock."), mesh.WithScopes("staff")),
	}
}

func price(_ context.Context, item Item) (float64, error) {
	if price, sold := prices[item.Name]; sold {
		return price, nil
	}
	return 0, mesh.Errorf(mesh.NotFound, "we do not sell %q", item.Name)
}

func (s *shop) count(_ context.Context, item Item) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stock[item.Name], nil
}

func (s *shop) add(_ context.Context, delivery Delivery) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stock[delivery.Name] += delivery.Count
	return s.stock[delivery.Name], nil
}
