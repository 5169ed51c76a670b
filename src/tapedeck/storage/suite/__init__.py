"""The suite folder, as `docs/formats.md` describes it."""
