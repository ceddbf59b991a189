"""A disk cache of compiled kernels, keyed by all the source code that a kernel depends on.

numba's own cache can return the wrong code: its entries survive a change to a callee in another
module, two processes can assign one file name to two signatures, and a corrupt file fails every
later run. Dependencies are found by following relative, top-level imports only.
"""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import pickle
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, config, serialize


class KernelCache(caching.FunctionCache):
    """One file per signature, in numba's cache directory. Any I/O error is a cache miss."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._digests = _hash_dependencies(function.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:  # zlib's checksum detects a truncated or partially written file
            pickled = zlib.decompress(self._get_path(sig, target_context.codegen()).read_bytes())
        except OSError, zlib.error:
            return None
        return self._impl.rebuild(target_context, pickle.loads(pickled))

    def save_overload(self, sig: Any, data: Any) -> None:
        if self._impl.check_cachable(data):
            pickled = serialize.dumps(self._impl.reduce(data))  # type: ignore[no-untyped-call]
            with contextlib.suppress(OSError):
                self._get_path(sig, data.codegen).write_bytes(zlib.compress(pickled, 1))

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        numba_key = self._index_key(signature, codegen)  # type: ignore[no-untyped-call]
        compiler = (numba.__version__, config.BOUNDSCHECK)  # type: ignore[attr-defined]
        key = hashlib.sha256(repr((numba_key, compiler, self._digests)).encode()).hexdigest()
        return Path(self.cache_path, f"{self._impl.filename_base}.{key[:16]}.nbc")


def _hash_dependencies(module_name: str) -> list[str]:
    """Return the source digests of a module and of its transitive relative imports."""
    digests, pending = dict[str, str](), {module_name}
    while pending:
        name = pending.pop()
        digests[name], imports = _parse_module(name)
        pending |= {other for other in imports if other in sys.modules and other not in digests}
    return [digests[name] for name in sorted(digests)]


@functools.cache
def _parse_module(module_name: str) -> tuple[str, set[str]]:
    """Return a loaded module's source digest and the absolute names of its relative imports."""
    module = sys.modules[module_name]
    source, imports = Path(module.__file__ or "").read_bytes(), set()
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            relative_name = "." * node.level + (node.module or "")
            parent = importlib.util.resolve_name(relative_name, module.__package__)
            imports |= {parent, *(f"{parent}.{alias.name}" for alias in node.names)}
    return hashlib.sha256(source).hexdigest(), imports
