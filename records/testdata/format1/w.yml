defaults: {kind: tool}
actions:
- {name: a, impl: halves}
- {name: f, impl: f, granularity: file, dependencies: a}
