"""The suite folder, as `docs/suite-format.md` describes it."""
