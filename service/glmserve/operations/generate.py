"""Rows made from recipes."""

import numpy as np

from glmserve.control import checkpoint
from glmserve.errors import Impossible, quoted
from glmserve.schemas.simulate import Choice, Generate, Linspace, Normal, Recipe
from glmserve.tables.read import from_columns
from glmserve.tables.table import Column, Labels, Numbers, Table


def generate(spec: Generate, seed: np.random.SeedSequence) -> Table:
    """Each column has its own stream, so adding one at the end leaves the others as they were."""
    streams = map(np.random.default_rng, seed.spawn(len(spec.columns)))
    columns = {
        name: _column(name, recipe, spec.n, generator)
        for (name, recipe), generator in zip(spec.columns.items(), streams, strict=True)
    }
    return Table(columns, spec.n)


def _column(name: str, recipe: Recipe, n: int, generator: np.random.Generator) -> Column:
    checkpoint()
    if isinstance(recipe, Choice):
        return _chosen(name, recipe, n, generator)
    if isinstance(recipe, Linspace):
        values = np.linspace(recipe.start, recipe.stop, n)
    elif isinstance(recipe, Normal):
        values = recipe.mean + recipe.sd * generator.standard_normal(n)
    else:
        values = recipe.low + (recipe.high - recipe.low) * generator.random(n)
    if not np.isfinite(values).all():
        raise Impossible("overflow", f"The values of {quoted(name)} overflow. Use smaller units.", "generate")
    return Numbers(values[None], 0, finite=True)


def _chosen(name: str, recipe: Choice, n: int, generator: np.random.Generator) -> Column:
    """The levels are read as a column of data is, so that /fit takes them the same way."""
    (levels,) = from_columns({name.strip() or "levels": recipe.levels}).columns.values()
    shares = (
        None if recipe.probabilities is None else np.divide(recipe.probabilities, sum(recipe.probabilities))
    )
    picks = generator.choice(len(recipe.levels), n, p=shares)
    if isinstance(levels, Numbers):
        return Numbers(levels.values[picks][None], 0, levels.finite, levels.boolean)
    if isinstance(levels, Labels):
        return Labels(levels.codes[picks], levels.levels)
    raise Impossible("unusable_column", levels.reason, "generate")
