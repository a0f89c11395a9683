"""The one table of workloads, which both the race and the asv suite run."""

from typing import NamedTuple

from .data import Observations, Points, Public, SparseObservations
from .geometry import Components, Places
from .glosses import Glosses
from .jobs import Job
from .jobs.effects import MarginalEffects
from .jobs.engines import Files, Records, ScoreFile, ScorePolars
from .jobs.linear import Lasso, LassoPath, LeastSquares, Logistic, Probabilities, WideRidge
from .jobs.many import Bootstrap, FitGroups, GroupedObservations, Markers, Screen
from .jobs.neighbors import ChooseK, Graph, Search
from .jobs.scorecards import FixedEffects, Panel, PositiveLogistic
from .jobs.serving import Cube, GroupedPoints, OneQuery, RadiusGraph, SearchGroups
from .jobs.tables import Table, TableFit, TableProbabilities
from .jobs.wide import DefaultLogistic, FashionImages, FewSlopes, WideLassoPath


class Workload(NamedTuple):
    """A target is a floor for the fastest peer's time over ours."""

    job: Job
    target: float
    peers: tuple[str, ...]  # the likeliest winner first, so that the others can be stopped early
    also: tuple[str, float] | None = None  # a second target: against one peer, or against the machine's limit


SCANS = ("intelex", "FAISS", "scikit-learn")
TREES = ("quitefastmst", "pykdtree", "intelex tree", "cKDTree")
SOLVERS = ("intelex L-BFGS", "scikit-learn Newton", "scikit-learn L-BFGS", "glum", "statsmodels")
SPARSE_SOLVERS = ("scikit-learn Newton-CG", "scikit-learn L-BFGS", "scikit-learn liblinear")
SOFTMAX_SOLVERS = ("intelex L-BFGS", "scikit-learn Newton", "scikit-learn Newton-CG")
WIDE_SOLVERS = ("intelex L-BFGS", "scikit-learn L-BFGS", "scikit-learn Newton-CG")
LASSO_SOLVERS = ("glum", "scikit-learn liblinear")

# Races at equal objective: the loosest power of ten at which each peer comes within a millionth of it.
LASSO_TOLERANCES = tuple(zip(LASSO_SOLVERS, (1e-3, 1e-5), strict=True))
SPARSE_TOLERANCES = tuple(zip(SPARSE_SOLVERS, (1e-5, 1e-7, 1e-5), strict=True))

K, M = 1000, 1_000_000
TABLE = Table(500 * K, 8, (600, 150, 12))

WORKLOADS = {
    "l2-16": Workload(Search(Points(100 * K, 16, 10 * K)), 3, SCANS),
    "l2-128": Workload(Search(Points(100 * K, 128, 10 * K)), 2, SCANS),
    "l2-64-f64": Workload(
        Search(Points(100 * K, 64, 5 * K, dtype="float64")), 3, ("intelex", "scikit-learn")
    ),
    "l2-k100": Workload(Search(Points(100 * K, 32, 5 * K), k=100), 1.5, SCANS),
    "l2-outlier": Workload(Search(Points(100 * K, 32, 5 * K, "outlier")), 1.2, SCANS),
    "l2-ties": Workload(Search(Points(100 * K, 24, 5 * K, "binary")), 1.5, SCANS),
    "l2-few": Workload(Search(Points(100 * K, 32, 13)), 1, SCANS),
    "l1-128": Workload(Search(Points(100 * K, 128, 4 * K), metric="manhattan"), 6, SCANS),
    "l2-fashion": Workload(Search(Public("Fashion-MNIST", 60 * K, 784, 10 * K)), 4, SCANS),
    "l1-fashion": Workload(
        Search(Public("Fashion-MNIST", 60 * K, 784, 4 * K), metric="manhattan"), 7, SCANS[:2]
    ),
    "l2-letter": Workload(Search(Public("letter", 16 * K, 16, 4 * K)), 2, SCANS + TREES),
    "l2-3": Workload(Search(Points(M, 3, M)), 2.2, TREES),
    "l2-8": Workload(
        Search(Points(200 * K, 8, 50 * K)), 1.5, ("intelex tree", "pykdtree", "cKDTree", "intelex")
    ),
    "l2-shuttle": Workload(Search(Public("shuttle", 43_500, 9, 14_500)), 2.5, (*TREES, "intelex")),
    "cos-embed": Workload(Search(Glosses(queries=10 * K), metric="cosine"), 7, ("FAISS", "intelex")),
    "ip-embed": Workload(Search(Glosses("scaled", 10 * K), metric="inner_product"), 5, ("FAISS",)),
    "ip-skewed": Workload(Search(Glosses("skewed", 10 * K), metric="inner_product"), 5, ("FAISS",)),
    "graph-embed": Workload(Graph(Glosses(), 15, "cosine"), 1.2, ("pynndescent", "FAISS")),
    "graph-50": Workload(Graph(Components(Public("Fashion-MNIST", 70 * K, 784), 50), 15), 9, SCANS),
    "cos-tfidf": Workload(
        Search(Glosses("tfidf", 10 * K), metric="cosine"), 2, ("sparse_dot_topn", "scikit-learn")
    ),
    "haversine": Workload(Search(Places(100 * K, 5 * K), 5, "haversine"), 8, ("scikit-learn ball tree",)),
    "hamming": Workload(Search(Glosses("signs", K), metric="hamming"), 2, ("FAISS", "USearch")),
    "jaccard": Workload(Search(Glosses("signs", K), metric="jaccard"), 12, ("USearch", "scikit-learn")),
    "correlation": Workload(Search(Points(50 * K, 64, K), metric="correlation"), 10, ("scikit-learn",)),
    "one-query": Workload(OneQuery(Glosses(queries=100)), 8, ("NumPy", "FAISS")),
    "tfidf-few": Workload(
        Search(Glosses("tfidf", 8), metric="cosine"), 1, ("sparse_dot_topn", "scikit-learn")
    ),
    "search-groups": Workload(
        SearchGroups(GroupedPoints(Points(500 * K, 32, 50 * K), 2 * K), 5), 3, ("FAISS",)
    ),
    "radius-3": Workload(RadiusGraph(Cube(500 * K)), 1.2, ("cKDTree",)),
    "choose-k": Workload(ChooseK(Public("letter", 20 * K, 16)), 30, ("intelex", "scikit-learn")),
    "logit-10": Workload(Logistic(Observations(M, 10)), 15, SOLVERS),
    "logit-32": Workload(Logistic(Observations(M, 32)), 12, SOLVERS),
    "logit-128": Workload(Logistic(Observations(200 * K, 128)), 7, SOLVERS),
    "logit-small": Workload(Logistic(Observations(500, 7)), 1.5, ("statsmodels", *SOLVERS[:-1])),
    "logit-flights": Workload(Logistic(Public("flights", 327_346, 24, standardize=True)), 6, SOLVERS),
    "softmax-letter": Workload(
        Logistic(Public("letter", 20 * K, 16, standardize=True), C=1), 2, SOFTMAX_SOLVERS
    ),
    "lasso-path": Workload(LassoPath(Observations(100 * K, 100), 20, LASSO_TOLERANCES), 3, LASSO_SOLVERS),
    "lasso-wide": Workload(WideLassoPath(FewSlopes(K, 20 * K, 20)), 1.5, ("adelie", "adelie serial")),
    "lasso-sparse": Workload(Lasso(SparseObservations(50 * K, 20 * K, 50), 0.3), 1, LASSO_SOLVERS[1:]),
    "lasso-weak": Workload(Lasso(FewSlopes(K, 2 * K, 200), 100), 1, LASSO_SOLVERS[1:]),
    "logit-wide": Workload(DefaultLogistic(FewSlopes(500, 20 * K, 20), C=1), 1, WIDE_SOLVERS),
    "ridge-wide": Workload(WideRidge(FewSlopes(K, 10 * K, 20)), 1, ("scikit-learn", "intelex")),
    "logit-bounds": Workload(PositiveLogistic(Observations(500 * K, 32)), 8, ("glum",)),
    "fixed-effects": Workload(FixedEffects(Panel(500 * K, 8, 20 * K)), 4, ("pyfixest",)),
    "fit-groups": Workload(
        FitGroups(GroupedObservations(2 * M, 8, 5 * K)), 20, ("statsmodels", "polars-statistics")
    ),
    "screen": Workload(Screen(Markers(20 * K, 10, 5 * K)), 5, ("PLINK 2",)),
    "bootstrap": Workload(Bootstrap(Observations(10 * K, 10)), 25, ("statsmodels",)),
    "softmax-embed": Workload(DefaultLogistic(Glosses(), C=10), 6, WIDE_SOLVERS),
    "softmax-fashion": Workload(DefaultLogistic(FashionImages(), C=0.1), 5, WIDE_SOLVERS),
    "softmax-tfidf": Workload(DefaultLogistic(Glosses("tfidf"), C=10), 10, SPARSE_SOLVERS[:2]),
    "logit-1000": Workload(DefaultLogistic(Observations(20 * K, 1000), C=1), 1.2, WIDE_SOLVERS),
    "logit-sparse": Workload(
        Logistic(SparseObservations(200 * K, 50 * K, 50), 1, SPARSE_TOLERANCES), 1.5, SPARSE_SOLVERS
    ),
    "table-fit": Workload(TableFit(TABLE), 4, ("glum", "scikit-learn")),
    "table-predict": Workload(TableProbabilities(TABLE), 4, ("glum", "scikit-learn")),
    "table-row": Workload(TableProbabilities(TABLE, "record"), 100, ("scikit-learn",)),
    "table-row-frame": Workload(TableProbabilities(TABLE, "row"), 12, ("scikit-learn",)),
    "score-polars": Workload(
        ScorePolars(Records(3 * M, 20, (500, 30, 8))), 2.5, ("Polars", "Polars streaming")
    ),
    "score-parquet": Workload(ScoreFile(Files("parquet", 20 * M)), 1.2, ("Polars",)),
    "score-csv": Workload(ScoreFile(Files("csv", M)), 0.7, ("Polars",)),
    "effects": Workload(MarginalEffects(Observations(200 * K, 32)), 200, ("statsmodels",)),
    "ols-32": Workload(
        LeastSquares(Observations(M, 32, continuous=True)),
        1.2,
        ("intelex", "scikit-learn"),
        ("scikit-learn", 5),
    ),
    "logit-predict": Workload(
        Probabilities(Observations(M, 32)), 2.5, ("intelex", "scikit-learn"), ("one read of X", 0.5)
    ),
}
