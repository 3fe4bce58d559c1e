"""A generated table in which one word of a text column determines most of the target."""

import numpy as np
import pandas as pd


def make_text_table(row_count, seed=0):
    """Return `X`, and `y = 3 * ("refund" in note) + size + noise`."""
    random = np.random.default_rng(seed)
    has_word = random.random(row_count) < 0.4
    notes = [
        " ".join([*(f"w{i}" for i in random.integers(80, size=random.integers(3, 9))), word])
        for word in np.where(has_word, "refund", "thanks")
    ]
    notes[0], has_word[0] = None, False
    X = pd.DataFrame(
        {
            "size": random.normal(size=row_count),
            "note": notes,
            "shop": random.choice(["north", "south", "west"], row_count),
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(9, size=row_count), "D"),
        }
    )
    return X, (3 * has_word + X["size"] + 0.1 * random.normal(size=row_count)).to_numpy()
