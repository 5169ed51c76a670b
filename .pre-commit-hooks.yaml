- id: tapedeck-scan
  name: look for secrets in tapes and suites
  entry: tapedeck scan
  language: python
  files: \.(tape|json)$
  require_serial: true
- id: tapedeck-verify
  name: check that the ledger accounts for every golden
  description: Give the suite in args.
  entry: tapedeck verify
  language: python
  pass_filenames: false
  always_run: true
- id: tapedeck-fast
  name: replay the fast core of a suite
  description: Give the suite in args. The target and the start command come from tapedeck.toml.
  entry: tapedeck replay --tag fast
  language: python
  pass_filenames: false
  always_run: true
