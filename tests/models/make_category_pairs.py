"""Write an AutoEnsemble with category pairs, and its expected predictions, unless it exists."""

from pathlib import Path

import numpy as np

import hornbeam as hb

PATH = Path(__file__).with_name("ensemble_pairs.hornbeam")


def make_table():
    """Return `(X, y)`. NumPy guarantees that `RandomState` is stable."""
    codes = np.random.RandomState(0).randint(3, size=(60, 3))
    y = (codes[:, 0] == codes[:, 1]) - codes[:, 2] / 2
    return np.array(["a", "b", None])[codes], y


if __name__ == "__main__" and not PATH.exists():
    from small_ensemble import fit_all_members

    X, y = make_table()
    model = fit_all_members(hb.AutoEnsembleRegressor(random_state=0), X, y, max_rounds=3)
    model.save(PATH)
    np.savez_compressed(PATH.with_suffix(".npz"), predict=model.predict(X))
