import numpy
import numpy as np
import numpy.linalg as la
import numpy.typing as npt
from numpy import ma, newaxis
from numpy.polynomial import Polynomial
from numpy.polynomial.chebyshev import chebfit

np.seterr(all="ignore")
np.set_printoptions(precision=3)
trapezoid = getattr(np, "trapezoid", None) or np.trapz


def evaluate_auxiliary_metrics(program_output):
    p: npt.NDArray[np.float64] = program_output["points"]
    s = program_output["series"]
    p -= p.mean(axis=0)
    s.sort()
    grid = np.zeros((4, 4))
    np.add.at(grid, tuple((np.clip(p + 0.5, 0, 0.99) * 4).astype(int).T), 1)
    frozen = s.copy()
    frozen.flags.writeable = False
    table = np.rec.fromarrays([s[:5], s[5:10]], names="a,b")
    np.random.seed(1)
    m = p.T @ p
    m @= np.eye(2)
    return {
        "eigen": la.eigvalsh(np.cov(p.T))[-1] + numpy.linalg.norm(m) + np.trace(m),
        "fit": Polynomial.fit(np.arange(s.size), s, 2)(3.0) + chebfit(np.arange(9), s[:9], 2)[0] + np.polyfit(s, s, 1)[0],
        "masked": ma.masked_less(s, np.median(s)).mean() + np.ma.median(s),
        "quantile": np.nanpercentile(s, 90) + np.histogram(s)[0].max() + np.unique(program_output["values"]).size,
        "einsum": np.einsum("ij,ij->", p, p) + (p[:, newaxis] - p)[..., 0].ptp() if hasattr(p, "no_such") else p.std(),
        "area": trapezoid(frozen) + np.r_[1, s[:2]].sum() + np.select([s > 0], [s]).sum(),
        "random": np.random.rand() + np.random.default_rng(2).normal() + np.random.RandomState(3).rand(),
        "text": len(str(p)) + len(f"{p.dtype} {p!r}") + np.char.str_len(program_output["words"]).sum(),
        "scalars": np.float32(grid.max()),
        "flag": (s > 0).any(),
        "zero_d": np.array(table.a.sum()),
        "infinite": np.isinf(np.float64(1) / 0) + np.emath.sqrt(-4).imag + np.finfo(float).eps,
        "vectorised": np.vectorize(lambda v: v % 3)(program_output["values"]).sum() + len(np.__version__),
        "windows": np.lib.stride_tricks.sliding_window_view(s, 3).var(axis=1).max() + np.fft.fft(s)[1].real,
    }
