"""Several models of one table as one, whose raw score is their weighted mean."""

from collections.abc import Sequence
from dataclasses import replace

from gpugbdt.model.model import Model
from gpugbdt.structures.forest import Forest


def blended(parts: Sequence[tuple[float, Model]]) -> Model:
    """Of pairs of a weight and a model. The weights add up to 1, and the trees follow in this order."""
    derived = tuple(dict.fromkeys(column for _, model in parts for column in model.pruned.derived))
    forests = [(weight, model.pruned.reading(derived).forest) for weight, model in parts]
    scaled = [replace(own, value=own.value * weight, gain=own.gain * weight) for weight, own in forests]
    first = parts[0][1]
    # Equal base scores then stay exactly as they are.
    base_scores = first.base_scores + sum(
        weight * (model.base_scores - first.base_scores) for weight, model in parts
    )
    return replace(first, base_scores=base_scores, forest=Forest.join(scaled), derived=derived)
