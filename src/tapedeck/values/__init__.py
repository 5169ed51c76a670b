"""One model of the values in a suite: which vary and why, how a live one is checked, and how requests are bound.

`table` lines up the runs of the baseline, and `infer_noise` gives each varying value its tightest explanation.
`checker` holds a live run to those explanations. `assume` does the same from one run, and marks the result as assumed.
"""
