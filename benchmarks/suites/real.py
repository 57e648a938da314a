"""Real tables of all families, stored: a path of 100 lambdas, and 10-fold CV."""

from functools import partial

from benchmarks.cases import Comparison, path_and_cv
from benchmarks.peers import ADELIE, GLMNET
from benchmarks.suites.glm import GLMNET_LOGISTIC
from benchmarks.suites.least_squares import ADELIE_GRAM, NARROW
from benchmarks.workloads import real

PEERS = {
    "gaussian": NARROW,
    "binomial": (GLMNET_LOGISTIC, ADELIE),
    "poisson": (GLMNET, ADELIE),
    "multinomial": (GLMNET,),
}
# The package, table, target and family; the columns to leave out; and numbers that are categories.
TABLES = [
    ("ISLR Hitters Salary gaussian", "", ""),
    ("ISLR College Apps gaussian", "", ""),
    ("modeldata Sacramento price gaussian", "", ""),
    ("modeldata Chicago ridership gaussian", "date", ""),
    ("AER CPS1988 wage gaussian", "", ""),
    ("modeldata hotel_rates avg_price_per_room gaussian", "", ""),
    ("mlmRev Chem97 score gaussian", "student gcsecnt", "lea school"),
    ("modeldata ad_data Class binomial", "", ""),
    ("modeldata pd_speech class binomial", "", ""),
    ("modeldata attrition Attrition binomial", "", ""),
    ("modeldata cells class binomial", "case", ""),
    ("modeldata credit_data Status binomial", "", ""),
    ("modeldata mlc_churn churn binomial", "", ""),
    ("modeldata lending_club Class binomial", "", ""),
    ("ISLR Default default binomial", "", ""),
    ("AER Fertility morekids binomial", "", ""),
    ("AER DoctorVisits visits poisson", "", ""),
    ("COUNT rwm5yr docvis poisson", "id", ""),
    ("modeldata hpc_data class multinomial", "", ""),
]
SPARSE = ("Sacramento", "hotel_rates", "Chem97")  # The peers get their levels as sparse columns.
TINY = ("Hitters", "College", "CPS1988")  # A request itself takes much of a peer's time in process.

CASES: list[Comparison] = []
for words, drop, categorical in TABLES:
    package, name, target, family = words.split()
    table = partial(real, package, name, target, family, drop=drop.split(), categorical=categorical.split())
    peers = (GLMNET, ADELIE) if name in SPARSE else PEERS[family]
    CASES += path_and_cv(f"{name} {family}", table, peers, served=ADELIE_GRAM if name in TINY else None)
