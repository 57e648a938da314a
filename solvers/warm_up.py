"""Compile, or load from disk, every kernel, so that no request waits for one."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csc_array

from solvers.design.blocks import Dense, Sparse
from solvers.design.curvature import RowCurvature
from solvers.design.factored import FEWEST_LEVELS
from solvers.design.gappy import Gappy
from solvers.design.learning import learn_fills
from solvers.design.matrix import Design
from solvers.design.terms import Term
from solvers.design.terms.splines import NaturalSpline
from solvers.engines.quadratic import factored
from solvers.families import Binomial, Gaussian, Multinomial, Poisson
from solvers.inference.bayes.posterior import posterior
from solvers.methods import FusedLasso, GroupLasso, LadLasso, Lasso, Mcp, Visa
from solvers.methods.tree import Tree
from solvers.path.folds import Random
from solvers.path.method import Grid
from solvers.path.study import Study
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.selection.cv import cross_validate
from solvers.selection.fit import fit
from solvers.selection.trace import trace
from solvers.subsets.rules import Search
from solvers.subsets.selection import select
from solvers.types.table import Labels, Table


def warm_up() -> None:
    random = np.random.default_rng(0)
    labels = {"level": Labels(np.arange(12) % 4, ["a", "b", "c", "d"])}
    table = Table(["x", "level"], random.normal(size=(1, 12)), ["x"], labels)
    features: list[str | Term] = [NaturalSpline("x", df=1), "level"]
    for family in (Gaussian(), Poisson()):
        study = Study(table, features, np.arange(1.0, 13.0), family=family, folds=Random(2))
        cross_validate(study, [Lasso()], Grid(count=3), metric="mae").fit.model.predict(table)
        for remedy in (Mcp(), Visa()):
            trace(study, remedy, Grid(count=2, min_ratio=0.9))
    for method in (Lasso(), LadLasso()):
        cross_validate(Study(table, table.names, np.arange(12.0), folds=Random(2)), [method], Grid(count=2))
    fit(Study(table, ["x"], np.arange(12.0) % 3, family=Multinomial()), Lasso(), 0.01)
    fit(Study(table, ["x"], np.arange(12.0) % 2, family=Binomial()), Lasso(), 0.01)
    cross_validate(study, [Tree(1)], Grid(count=2))
    # Sweeps only start at thousands of coefficients, so they are called directly.
    columns = Design.of(random.normal(size=(3, 5)) + 3 * np.arange(-2, 3))
    gram = factored(RowCurvature(columns, True, np.ones(5)), np.arange(3))[0]
    for aim in (1e-9, 1e-30):  # in single and double precision
        solver = ElasticNetPenalty.none(np.full(3, -np.inf), np.full(3, np.inf)).sweeper(gram)
        solver.times(
            solver.solve(gram.times(np.ones((1, 3))), np.zeros(1), np.array([aim]), np.zeros((1, 3)))
        )
    identity = Design(
        FEWEST_LEVELS, [Sparse.of(csc_array(np.eye(FEWEST_LEVELS)))], [np.arange(FEWEST_LEVELS)]
    )
    levels = factored(RowCurvature(identity, True, np.ones(FEWEST_LEVELS)), identity.places[0])[0]
    zeros = np.zeros((1, FEWEST_LEVELS))
    ElasticNetPenalty.none(zeros[0], zeros[0]).sweeper(levels).solve(zeros, np.zeros(1), np.ones(1), zeros)
    Design.of(np.eye(2)).rough_dots(np.eye(2))
    Sparse.of(csc_array(np.eye(2))).moments(np.full(2, 0.5))
    learn_fills(table, ["x"], np.ones(12), [])
    Gappy.filled(Dense.of(np.eye(2)), np.ones(2)).columns(np.arange(2))
    for family in (Gaussian(), Poisson()):  # Compiling counts towards the time limit.
        select(Study(table, ["x", *features], np.arange(1.0, 13.0), family=family), Search(time_limit=3600))
    fit(Study(table, features, np.arange(1.0, 13.0), family=Poisson()), GroupLasso(), 0.01)
    names = list(map(str, range(201)))  # Groups are swept only in a wide table.
    wide = Study(Table(names, random.normal(size=(201, 12)), names, {}), names, np.arange(1.0, 13.0))
    fit(wide, GroupLasso({"all": names[:99], "others": names[99:198]}), 0.5)
    fit(wide, FusedLasso(), 0.5)
    fit(replace(wide, features=names[:3]), FusedLasso(), 0.01)
    posterior(Study(table, table.names, np.arange(1.0, 13.0)), Lasso(), 1.0, 0.95, 100, None)
