"""scikit-learn's solvers, each fit in a process of its own, so that a slow one can be cut short.

Run as a script, this file is the server that forks those processes. It may run under another
Python, since scikit-learn-intelex needs an older one.
"""

import importlib
import os
import pickle
import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from harness import GAP, objective, timed
from threadpoolctl import threadpool_limits

Curve = list[tuple[float, float]]  # (seconds, relative gap)
Outcome = tuple[float, np.ndarray, np.ndarray]  # seconds, coef_, intercept_

REPEATED_FOR = 0.05  # seconds; the best time of so many fits counts
FAR_BEHIND = 2  # neither dtype nor threads make up this factor


@dataclass(frozen=True)
class Peer:
    solver: str
    dtype: str
    threads: int | None
    tol: float = 1e-3

    def __str__(self) -> str:
        return f"{self.solver}, {self.dtype}" + (", 1 BLAS thread" if self.threads else "")


def settings(solvers: list[str], X: Any) -> list[Peer]:
    """One BLAS thread helps on small or sparse data only."""
    threads = [1, None] if X.size < 2e7 else [None]
    return [
        Peer(solver, dtype, count)
        for solver in solvers
        for dtype in ("float32", "float64")
        for count in ([None] if solver == "intelex" else threads)
    ]


class Rivals:
    def __init__(self, intelex: str | None = None) -> None:
        pythons = {"sklearn": sys.executable} | ({"sklearnex": intelex} if intelex else {})
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.servers: dict[str, Any] = {
            package: subprocess.Popen([python, __file__, package], **pipes)
            for package, python in pythons.items()
        }
        self.options: dict[str, Any] = {}
        self.load(None, None)  # waits for their imports

    def _ask(self, package: str, *request: Any) -> Any:
        server = self.servers[package]
        pickle.dump(request, server.stdin)
        server.stdin.flush()
        return pickle.load(server.stdout)

    def load(self, X: Any, y: Any) -> None:
        for package in self.servers:
            self._ask(package, X, y)

    def run(self, peer: Peer, options: dict[str, Any], limit: float) -> Outcome | None:
        """None if a fit takes over `limit` seconds. With `cv` among the options, it is a search."""
        package = "sklearnex" if peer.solver == "intelex" else "sklearn"
        options = options | {"tol": peer.tol}
        options |= {} if peer.solver == "intelex" else {"solver": peer.solver}
        return self._ask(package, options, peer.dtype, peer.threads, limit)

    def time(self, peer: Peer, expected: float) -> float:
        """One more fit by a peer of the last race."""
        return (self.run(peer, self.options, 2 * expected) or [np.inf])[0]

    def race(
        self,
        peers: list[Peer],
        X: Any,
        y: np.ndarray,
        optimum: float,
        cap: float,
        C: float = 1.0,
        l1_ratio: float = 0.0,
    ) -> tuple[Peer | None, float, dict[Peer, Curve]]:
        """Tighten each peer's tolerance until it reaches the gap or falls behind the best."""
        self.load(X, y)
        self.options = {"max_iter": 100_000}
        self.options |= {"alpha": 1 / C, "l1_ratio": l1_ratio} if l1_ratio else {}
        winner, best, curves, hopeless, first = None, cap, {}, set(), {}
        for peer in peers:
            if peer.solver in hopeless:
                continue
            curve: Curve = curves.setdefault(peer, [])
            exponent = first.get(peer.solver, 3.0)
            while exponent <= 10:
                attempt = replace(peer, tol=10**-exponent)
                limit = 1.1 * best if best > 2 else FAR_BEHIND * best
                outcome = self.run(attempt, self.options, limit)
                if outcome is None:
                    # On slow work a solver's first setting, float32, speaks for the others.
                    if not curve or curve[-1][1] > 10 * GAP or best > 2:
                        hopeless.add(peer.solver)
                    break
                took, gap = outcome[0], objective(X, y, *outcome[1:], C, l1_ratio) / optimum - 1
                if gap < -1e-8:
                    raise SystemExit(f"{peer} went below what was taken for the optimum")
                curve.append((took, gap))
                if gap <= GAP:
                    first[peer.solver] = exponent - 0.5 * (best < 2)
                    winner, best = (attempt, took) if took < best else (winner, best)
                stuck = len(curve) > 3 and gap == curve[-4][1]
                if gap <= GAP or took > best or stuck:
                    break
                exponent += 0.5 if gap < 1e-3 else 1  # the gap goes with the tolerance squared
        return winner, best, curves


def _fit(module: Any, X: Any, y: Any, options: Any, dtype: str, threads: Any, limit: float) -> Any:
    kind = module.LogisticRegressionCV if "cv" in options else module.LogisticRegression
    model, X = kind(**options), X.astype(dtype, copy=False)
    with threadpool_limits(threads, "blas"):
        signal.setitimer(signal.ITIMER_REAL, limit + 3 * REPEATED_FOR)  # it ends this process
        took, _ = timed(lambda: model.fit(X, y), REPEATED_FOR, pause=0)
        if took < 0.2:  # a new process is cold
            signal.setitimer(signal.ITIMER_REAL, 0)
            took = min(took, timed(lambda: model.fit(X, y), REPEATED_FOR, pause=0)[0])
    signal.setitimer(signal.ITIMER_REAL, 0)
    return took, model.coef_, model.intercept_


def _serve(package: str) -> None:
    module, data = importlib.import_module(f"{package}.linear_model"), ()
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # what a solver prints must not enter the replies
    while sys.stdin.buffer.peek():
        request = pickle.load(sys.stdin.buffer)
        if len(request) == 2:
            data = request
        elif not os.fork():
            pickle.dump(_fit(module, *data, *request), replies)
            os._exit(0)
        elif (status := os.waitstatus_to_exitcode(os.wait()[1])) == 0:
            continue
        elif status != -signal.SIGALRM:
            raise SystemExit(f"a peer failed with {request[0]}")
        pickle.dump(None, replies)


if __name__ == "__main__":
    _serve(sys.argv[1])
