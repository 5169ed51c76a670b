"""One model of the values in a suite: which vary and why, how a live one is checked, and how requests are bound.

`sample_table` lines up the runs of the baseline, and `infer_noise` gives each varying value its tightest explanation.
`checker` holds a live run to those explanations. `assumed_noise` proposes explanations from a single run.
"""
