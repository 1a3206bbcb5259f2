"""Imports from the bundle, and spares root receiving and compiling it a second time.

A host gets source unless its Python is the controller's. Compiling that takes more CPU time than
the rest of a short run. All this is itself compiled each time, so it imports little.
"""

from __future__ import annotations

import contextlib
import hashlib
import marshal
import os
import sys
import zipimport
from importlib.machinery import ModuleSpec
from importlib.util import MAGIC_NUMBER, spec_from_loader
from types import CodeType, ModuleType

ROOT_CACHE = "/var/cache/profremote"
BUNDLES, _FOLDER = f"{ROOT_CACHE}/bundles", f"{ROOT_CACHE}/bytecode"
_MOST_KEPT = 3
_DIGEST_BYTES = 32


class Cache:
    """One file for each bundle and version of Python."""

    def __init__(self, folder: str, bundle: bytes) -> None:
        self._key = hashlib.sha256(MAGIC_NUMBER + bundle).hexdigest()
        self._path = f"{folder}/{self._key}"
        self.modules = self._load()
        """Each one's code, marshalled."""
        self._count = len(self.modules)

    def save(self) -> None:
        if len(self.modules) == self._count:
            return
        self.modules = self._load() | self.modules  # A job and its recorder each add their own.
        content = marshal.dumps(dict(self.modules))
        _store(self._path, self._digest(content) + content)
        self._count = len(self.modules)

    def _load(self) -> dict[str, bytes]:
        """Only what is whole, is of this bundle, and no other user could have written."""
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with contextlib.suppress(OSError), open(os.open(self._path, flags), "rb") as file:
            if _is_ours_alone(os.fstat(file.fileno())):
                digest, content = file.read(_DIGEST_BYTES), file.read()
                if digest == self._digest(content):
                    return dict(marshal.loads(content))
        return {}

    def _digest(self, content: bytes) -> bytes:
        return hashlib.sha256(self._key.encode() + content).digest()


class _Importer(zipimport.zipimporter):
    """zipimport's own compiles a module just to name it, and in Python 3.9 knows no specs."""

    cache: Cache | None = None

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        try:
            return spec_from_loader(fullname, self, is_package=self.is_package(fullname))
        except zipimport.ZipImportError:
            return None

    def get_filename(self, fullname: str) -> str:
        name = fullname.replace(".", "/") + "/__init__" * self.is_package(fullname)
        return f"{self.archive}/{name}.py"

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(self._code(module.__name__), vars(module))

    def _code(self, name: str) -> CodeType:
        if not self.cache:
            return self.get_code(name)
        if name not in self.cache.modules:
            self.cache.modules[name] = marshal.dumps(self.get_code(name))
        code: CodeType = marshal.loads(self.cache.modules[name])
        return code


def take_over_imports() -> None:
    """Does nothing where our code is not in a bundle."""
    loader = __spec__.loader
    if not isinstance(loader, zipimport.zipimporter):
        return
    if os.geteuid() == 0 and loader.get_source(__name__):
        with open(loader.archive, "rb") as bundle:
            _Importer.cache = Cache(_FOLDER, bundle.read())
    sys.path_hooks.insert(0, _Importer)
    for place in [one for one in sys.path_importer_cache if one.startswith(loader.archive)]:
        del sys.path_importer_cache[place]


def keep_compiled() -> None:
    if _Importer.cache:
        _Importer.cache.save()


def keep() -> None:
    """The bundle, and what has been compiled so far, for the next run."""
    keep_compiled()
    archive = getattr(__spec__.loader, "archive", "")
    if os.geteuid() == 0 and archive.startswith("/proc/"):  # Else it was not sent for this run.
        with open(archive, "rb") as file:
            keep_bundle(BUNDLES, file.read())


def keep_bundle(folder: str, bundle: bytes) -> None:
    path = f"{folder}/{hashlib.sha256(bundle).hexdigest()}"
    with contextlib.suppress(OSError), open(path, "rb") as kept:
        if kept.read() == bundle:
            return
    _store(path, bundle)


def _store(path: str, content: bytes) -> None:
    """Older files beside it make room. A failure only costs the next run some time."""
    folder, unfinished = os.path.dirname(path), f"{path}.{os.getpid()}"
    with contextlib.suppress(OSError):
        os.makedirs(folder, 0o700, exist_ok=True)
        if not _is_ours_alone(os.lstat(folder)):
            return
        try:
            with open(unfinished, "xb") as file:
                os.fchmod(file.fileno(), 0o600)
                file.write(content)
        except OSError:
            os.unlink(unfinished)
            raise
        os.replace(unfinished, path)
        paths = [entry.path for entry in os.scandir(folder)]
        for old in sorted(paths, key=os.path.getmtime)[:-_MOST_KEPT]:
            os.unlink(old)


def _is_ours_alone(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022
