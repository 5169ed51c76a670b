"""The card numbers that payment providers publish for tests. They are no secret, and each asks for an outcome."""

import re

_NUMBERS = frozenset({
    "4242424242424242", "4111111111111111", "4012888888881881", "4000056655665556", "4444333322221111",
    "5555555555554444", "5105105105105100", "5200828282828210", "5454545454545454", "2223003122003222",
    "378282246310005", "371449635398431", "6011111111111117", "6011000990139424", "6011981111111113",
    "3530111333300000", "3566002020360505",
})  # fmt: skip
_OUTCOME_CARD = re.compile(r"400000\d{3}000\d{4}")
"""Stripe's cards for a country, a decline or a challenge, such as 4000 0000 0000 0002."""


def is_test_card(text: str) -> bool:
    digits = text.replace(" ", "").replace("-", "") if 15 <= len(text) <= 19 else ""
    return digits in _NUMBERS or _OUTCOME_CARD.fullmatch(digits) is not None
