import numpy as np
import scipy
import scipy.ndimage
import scipy.sparse as sp
from scipy import integrate, interpolate, optimize, signal, special
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.sparse.linalg import norm
from scipy.spatial import ConvexHull, Delaunay, QhullError, Voronoi, cKDTree, distance

try:
    from scipy.spatial.distance import pdist, squareform
except ImportError:
    pdist = None


def evaluate_auxiliary_metrics(program_output):
    from scipy.stats import entropy, gaussian_kde, qmc, spearmanr

    p, s = program_output["points"], program_output["series"]
    d = squareform(pdist(p))
    try:
        hull = ConvexHull(p).volume
    except QhullError:
        hull = 0.0
    plan = optimize.linprog(-np.ones(3), A_ub=d[:3, 3:6], b_ub=np.ones(3), bounds=(0, 5))
    return {
        "hull": hull + len(Delaunay(p).simplices) + len(Voronoi(p).vertices),
        "nearest": cKDTree(p).query(p, k=2)[0][:, 1].mean() + distance.cdist(p, p).max(),
        "tree": minimum_spanning_tree(sp.csr_matrix(d)).sum() + norm(sp.csr_array(d)),
        "clusters": fcluster(linkage(p), 0.2, "distance").max(),
        "plan": plan.fun + optimize.minimize(lambda x: (x[0] - s[0]) ** 2, [0.0]).x[0],
        "assignment": d[optimize.linear_sum_assignment(-d)].sum(),
        "peaks": len(signal.find_peaks(s)[0]) + signal.welch(s, nperseg=64)[1].sum(),
        "statistics": spearmanr(p[:, 0], p[:, 1]).statistic + entropy(np.abs(s)) + scipy.stats.skew(s),
        "density": gaussian_kde(s)(0.0)[0] + qmc.discrepancy(p) + scipy.stats.norm.cdf(s[0]),
        "smooth": scipy.ndimage.gaussian_filter1d(s, 2).std() + interpolate.CubicSpline(range(9), s[:9])(2.5),
        "integral": integrate.quad(special.erf, 0, abs(s[0]))[0] + scipy.linalg.det(d[:3, :3]),
    }
