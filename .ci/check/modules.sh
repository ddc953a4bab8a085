# go.mod and go.sum list what the code imports, and nothing else.
go mod tidy -diff
