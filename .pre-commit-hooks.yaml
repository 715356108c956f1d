- id: fsm-guide-check
  name: fsm-guide check
  description: Find what in a JSON Schema will force a model to guess, or let its output run on.
  entry: fsm-guide check
  language: python
  files: (^|[./_-])schema\.(json|ya?ml)$|(^|/)schemas/.*\.(json|ya?ml)$
