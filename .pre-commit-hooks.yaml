- id: tapedeck-scan
  name: look for secrets in tapes and suites
  entry: tapedeck scan
  language: python
  files: \.(tape|json)$
  require_serial: true
