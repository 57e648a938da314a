"""Other tools, each run in its own environment. A suite may declare more `Peer`s of its own."""

from benchmarks.peers.runner import Peer

__all__ = ["ADELIE", "GLMNET", "GLUM", "SCIKIT_LEARN", "SKGLM", "Peer"]

GLMNET = Peer("glmnet", "glmnet.R", threaded=False)
ADELIE = Peer("adelie", "adelie.py")
SCIKIT_LEARN = Peer("scikit-learn", "scikit_learn.py")
GLUM = Peer("glum", "glum.py")
SKGLM = Peer("skglm", "skglm.py")
