// Package models tests model servers behind the mesh, from the official clients of
// OpenAI's API, through the gateway and the manifests, to mocks and to llama.cpp.
package models
