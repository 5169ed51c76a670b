# Add to .gitlab-ci.yml. The target and the start command come from tapedeck.toml.
# Set what `tapedeck secrets tapes/shop` lists as masked CI/CD variables.
.tapedeck:
  stage: test
  image: python:3.13
  before_script:
    - pip install -r requirements-dev.txt # your service, and tapedeck-http

replay:
  extends: .tapedeck
  parallel: 2
  script:
    - tapedeck replay tapes/shop --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --report-json "shard-$CI_NODE_INDEX.json"
  artifacts:
    when: always
    paths:
      - shard-*.json

verdict:
  extends: .tapedeck
  needs: [replay]
  when: always
  script:
    - tapedeck merge shard-*.json --report-html report.html --report-junit report.xml
  artifacts:
    when: always
    paths:
      - report.html
    reports:
      junit: report.xml
