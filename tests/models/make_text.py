"""Write the model file of a forest with a text column. An existing file is never overwritten."""

from pathlib import Path

import numpy as np

import hornbeam as hb

PATH = Path(__file__).with_name("text.hornbeam")
# Case folding, normalization and the pairs of Chinese characters are part of a saved model.
TEST_TABLE = {"note": ["It BROKE today", "\uff57orks, 5 €!", "质量很好", "unknown words", None]}


def collect_outputs(model):
    words = hb.explain(model, TEST_TABLE).compute_word_contributions()["note"]
    return {"predict": model.predict(TEST_TABLE), "broke": words["broke"]}


if __name__ == "__main__" and not PATH.exists():
    phrases = ["broke today", "works well", "cost 5 €!", "质量很好"]
    table = {"note": [f"Order {index} {phrases[index % 4]}" for index in range(80)]}
    model = hb.RandomForestRegressor(4, random_state=0).fit(table, np.arange(80.0) % 4)
    model.save(PATH)
    np.savez_compressed(PATH.with_suffix(".npz"), **collect_outputs(model))
