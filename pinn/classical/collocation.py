"""The Radau IIA rule of the reference solver, and where it is checked."""

import numpy as np

from ..core.radau import lagrange, radau

STAGES = 8
RULE = radau(STAGES)
NODES = RULE.nodes
KNOTS = np.concatenate([[0], NODES])
INTEGRALS = RULE.integrals(NODES)
EIGENVALUES, TO_MODES, FROM_MODES = RULE.modes

# The equations are checked at the start of a step, and in the widest gap between its nodes.
CHECKS = np.array([0, NODES[STAGES // 2 - 1 : STAGES // 2 + 1].mean()])
CHECK_VALUES, CHECK_INTEGRALS = lagrange(NODES, CHECKS), RULE.integrals(CHECKS)
