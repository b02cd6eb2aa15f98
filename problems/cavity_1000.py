"""The cavity under a rigid lid, at Reynolds number 1,000."""

from problems import cavity_400

problem, tol = cavity_400.cavity(1000), 1e-3

# The centre lines of Botella and Peyret, Computers & Fluids 27 (1998), with the lid moving along x.
U = {0.0547: -0.1812881, 0.1719: -0.3885691, 0.5: -0.0620561, 0.8516: 0.3372212, 0.9766: 0.6644227}
V = {0.0625: 0.2807056, 0.1563: 0.3769189, 0.5: 0.0257995, 0.9063: -0.5264392, 0.9688: -0.2279225}


def reference(x, y, refinement=1):
    return cavity_400.reference(x, y, refinement, reynolds=1000)


def checks(solution):
    return {
        "u at x = 0.5": (solution(x=0.5, y=list(U))["u"], list(U.values())),
        "v at y = 0.5": (solution(x=list(V), y=0.5)["v"], list(V.values())),
    }
