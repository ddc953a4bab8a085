version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    errorlint:
      # Only a bare io.EOF is a clean end: an error that wraps it is a cut stream.
      comparison: false
    misspell:
      ignore-rules: [cancelled, catalogue]
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: receiver-naming
        - name: unreachable-code
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: (^|/)internal/
        text: "^exported:"
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
