import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def predictions():
    """Two classes, three classes and amounts. The models are worse in the south, and one region is tiny."""
    rng = np.random.default_rng(0)
    region = np.repeat(["north", "south", "</script><b>x", "東京"], [1000, 700, 290, 10])
    skill = np.where(region == "south", 0.5, 2.5)
    y, kind, price = rng.random(2000) < 0.3, rng.integers(0, 3, 2000), rng.normal(100, 20, 2000)
    logit = rng.normal(size=2000) + skill * (y - 0.6)
    scores = np.exp(rng.normal(size=(2000, 3)) + skill[:, None] * np.eye(3)[kind])
    animals = ["cat", "dog", "</script><b>x"]
    return pl.DataFrame(
        {
            "region": region,
            "y": y,
            "logit": logit,
            "s": 1 / (1 + np.exp(-logit)),
            "old": rng.random(2000),
            "w": rng.uniform(0.5, 2, 2000),
            "animal": pl.Series(animals).gather(kind),
            "guess": pl.Series(animals).gather(scores.argmax(axis=1)),
            "odds": pl.DataFrame(scores / scores.sum(axis=1, keepdims=True), animals).to_struct(),
            "price": price,
            "estimate": price + rng.normal(size=2000) * 20 / skill,
        }
    )
