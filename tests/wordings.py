"""A multi-asset market, and a seeded mutator, for the tests of views and limits in words."""

import random

import numpy as np
import pandas as pd

import blacklitterman as bl

ASSETS = ["US equities", "European equities", "Japan", "Treasuries", "High yield", "Gold"]
VOLATILITIES = pd.Series([0.17, 0.19, 0.30, 0.05, 0.09, 0.15], ASSETS)
WEIGHTS = pd.Series([0.35, 0.15, 0.10, 0.25, 0.10, 0.05], ASSETS)
MARKET = bl.Market(
    pd.DataFrame(np.outer(VOLATILITIES, VOLATILITIES) * (0.3 + 0.7 * np.eye(6)), ASSETS, ASSETS),
    WEIGHTS,
    groups=pd.DataFrame({"class": 3 * ["Equities"] + 2 * ["Bonds"] + ["Real assets"]}, ASSETS),
    risk_free="3%",
)
_SPECIAL_TOKENS = [
    *"()<>=,:.\"'%-+*±−\t\nİſ²٣",
    *("1e999", "1e-999", "-100%", "-250%", "0", "0%", "9" * 400, "1e300%", "not", "benchmark"),
]


def mutate_texts(texts, count, seed):
    """Yield `count` of the `texts`, each with words inserted, replaced or deleted at random."""
    generator = random.Random(seed)
    vocabulary = sorted({word for text in texts for word in text.split()}) + _SPECIAL_TOKENS
    for _ in range(count):
        words = generator.choice(texts).split()
        for _ in range(generator.randint(1, 3)):
            index = generator.randint(0, len(words))
            replacement = generator.choices(vocabulary, k=generator.randint(0, 1))
            if generator.random() < 0.2:
                replacement = generator.choice(texts).split()[generator.randint(1, 6) :]
            words[index : index + generator.randint(0, 1)] = replacement
        yield " ".join(words)
