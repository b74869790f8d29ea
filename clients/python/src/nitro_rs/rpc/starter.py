"""Starts a wallet's node, and starts it again when it has gone."""

import json
import os
import shutil
import subprocess
import threading
from concurrent.futures import Future
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from ..errors import NodeNotFound
from ..io import Io
from .target import Target, Wallet, advertised, target_in

START_SECONDS = 120


class Starter:
    """Calls that need the node at the same time share one `nitro start`, on a thread of its own."""

    def __init__(self, wallet: Wallet) -> None:
        self._wallet = wallet
        self._lock = threading.Lock()
        self._start: Future[Target] | None = None
        self._url: str | None = None

    async def target(self, io: Io) -> Target:
        with self._lock:
            if not self._start or self._is_outdated(self._start):
                self._start = Future()
                # Once it runs, a caller that is cancelled cannot cancel it for the others.
                self._start.set_running_or_notify_cancel()
                threading.Thread(target=self._run, args=[self._start], daemon=True).start()
            start = self._start
        return start.result() if start.done() else await io.wait(start)

    def forget(self) -> None:
        """Makes the next call ask `nitro start` where the node is."""
        with self._lock:
            if self._start and self._start.done():
                self._start = None

    def _is_outdated(self, start: Future[Target]) -> bool:
        if not start.done():
            return False
        # Another program may have taken a stopped node's port, and must not be sent the token.
        return bool(start.exception()) or _live_url(self._wallet.folder) != self._url

    def _run(self, start: Future[Target]) -> None:
        folder = self._wallet.folder
        try:
            self._url = _start(folder)
            start.set_result(target_in(folder, self._url, self._wallet.token))
        except Exception as error:  # noqa: BLE001
            start.set_exception(error)


def _live_url(folder: Path) -> str | None:
    """The URL of the node that is running. It keeps `rpc.url` locked, so a kill shows too."""
    # Windows has no `fcntl`, and no `nitro`, but must be able to import this package.
    import fcntl

    with suppress(OSError), open(folder / "rpc.url", errors="replace") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read().strip()
    return None


def _start(folder: Path) -> str:
    binary = os.getenv("NITRO_BIN") or _packaged() or shutil.which("nitro")
    # A program without the binary can still use a node that somebody else has started.
    if not binary:
        return advertised(folder, ", and nitro is neither on the PATH nor in NITRO_BIN")
    try:
        ran = subprocess.run(
            [binary, "start", "--data-dir", folder, "--json"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=START_SECONDS,
            check=False,
        )
        if ran.returncode == 0:
            return str(json.loads(ran.stdout)["url"])
        why = ran.stderr.strip().removeprefix("error: ") or f"status {ran.returncode}"
    except (OSError, subprocess.TimeoutExpired, ValueError, LookupError, TypeError) as error:
        why = f"{binary}: {error}"
    raise NodeNotFound(f"the node in {folder} did not start: {why}")


def _packaged() -> str | None:
    """The binary that a release's wheel installs as a script, which may not be on the PATH."""
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("nitro-rs") or []:
            if file.name == "nitro" and os.path.isfile(path := str(file.locate())):
                return path
    return None
