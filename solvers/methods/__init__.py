"""The methods. Each gives a lambda grid and a path, and gets fit, budget and cross-validation for it."""

from solvers.methods.adaptive import AdaptiveLasso
from solvers.methods.curved import Bridge, Mcp, Scad
from solvers.methods.dantzig import Dantzig
from solvers.methods.elastic_net import ElasticNet, Lasso, Ridge
from solvers.methods.fused import FusedLasso
from solvers.methods.grouped import Cap, GroupLasso
from solvers.methods.lad import LadLasso
from solvers.methods.ols import Ols
from solvers.methods.relaxed import RelaxedLasso, Visa
from solvers.methods.tree import Tree
from solvers.path.method import Method

_ALL: tuple[type[Method], ...] = (
    Ols,
    Ridge,
    Lasso,
    ElasticNet,
    GroupLasso,
    Cap,
    FusedLasso,
    Dantzig,
    LadLasso,
    AdaptiveLasso,
    RelaxedLasso,
    Visa,
    Bridge,
    Scad,
    Mcp,
    Tree,
)

METHODS = {method.name: method for method in _ALL}
