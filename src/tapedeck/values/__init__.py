"""One model of the values in a suite: which vary and why, how a live one is checked, and how requests are bound.

`table` lines up the runs of the baseline, and `infer` gives each varying value the tightest explanation that fits.
`checker` holds a live run to those explanations. `assume` does the same from one run, and marks the result as assumed.
"""
