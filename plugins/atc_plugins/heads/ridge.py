"""Ridge regression on class indicators. Each fold takes its own rows out of one Gram matrix."""

import math

import numpy as np
from scipy import linalg

import atc
from atc_plugins.heads.design import Matrix


def fit_ridge(design: Matrix, heads: atc.Heads, labels: atc.Labels, penalty: float) -> list[Matrix]:
    """`[columns, all classes]` weights for each fold of `labels[folds, rows, heads]`. The last column is constant."""
    gram = design.T @ design
    ridge = np.append(np.full(len(gram) - 1, penalty), 1.0)
    solutions = []
    for fold in labels:
        weights = np.zeros((len(gram), heads.width), np.float32)
        factors = {}
        for head, block, column in zip(heads, heads.blocks, fold.T, strict=True):
            # Heads that are annotated on the same rows share a factorisation.
            if (rows := (column >= 0).tobytes()) not in factors:
                left_out = design[column < 0]
                own = gram - left_out.T @ left_out
                own[np.diag_indices_from(own)] += ridge
                factors = {rows: linalg.cho_factor(own.T, overwrite_a=True, check_finite=False)}
            indicators = (column[:, None] == np.arange(head.size)).astype(np.float32)
            # Fitted shares become rough logits; the stack learns their exact scale.
            sharpness = 2.5 + 2 * math.log(head.size - 1)
            weights[:, block] = sharpness * linalg.cho_solve(factors[rows], design.T @ indicators, check_finite=False)
        solutions.append(weights)
    return solutions
