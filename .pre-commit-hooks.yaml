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
  # pre-commit activates the hook's own environment. The service needs the user's, so the entry leaves it again.
  entry: >-
    sh -c 'tapedeck=$(command -v tapedeck); PATH=${PATH#*:}; unset VIRTUAL_ENV;
    exec "$tapedeck" replay --tag fast "$@"' tapedeck-fast
  language: python
  pass_filenames: false
  always_run: true
