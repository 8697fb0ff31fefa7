"""Simulated genotypes, in blocks of linked variants."""

import numpy as np

BLOCK = 50
FOUNDERS = 16


def linked_genotypes(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    """Counts of 0, 1 or 2 as int8. In each block a person has two of a few haplotypes, with rare changes."""
    genotypes = np.zeros((rows, columns), np.int8)
    for start in range(0, columns, BLOCK):
        width = min(BLOCK, columns - start)
        steps = 0.3 * rng.normal(size=(FOUNDERS, width))
        latent = rng.normal(size=(FOUNDERS, 1)) + np.cumsum(steps, axis=1)
        founders = latent.argsort(axis=0).argsort(axis=0) < rng.integers(2, FOUNDERS // 2 + 1, width)
        for _ in range(2):
            changed = rng.integers(256, size=(rows, width), dtype=np.uint8) == 0
            genotypes[:, start : start + width] += founders[rng.integers(FOUNDERS, size=rows)] ^ changed
    return genotypes


def with_effects(
    genotypes: np.ndarray, binary: bool, rng: np.random.Generator, effects: int = 5
) -> tuple[np.ndarray, np.ndarray]:
    """An outcome, and the columns that act on it. Their z statistics are about 4 to 9 in 1,000 rows."""
    real = rng.choice(genotypes.shape[1], effects, replace=False)
    X = genotypes[:, real].astype(float)
    sizes = rng.uniform(0.15, 0.3, effects) * rng.choice([-1, 1], effects)
    eta = (X - X.mean(axis=0)) / X.std(axis=0) @ sizes
    if binary:
        return (2.3 * eta > rng.logistic(size=len(eta))).astype(int), real
    return eta + rng.normal(size=len(eta)), real
