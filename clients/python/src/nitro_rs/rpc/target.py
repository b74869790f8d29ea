"""Finds the node as the `nitro` command does."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import httpx2

from ..errors import NodeNotFound

SCHEMES = {"ws": "http", "wss": "https", "http": "http", "https": "https"}


@dataclass(frozen=True)
class Target:
    url: httpx2.URL
    token: str = field(repr=False)


@dataclass(frozen=True)
class Wallet:
    """A data directory with a `nitro.toml`, whose node can be started."""

    folder: Path
    token: str | None = field(repr=False)


def find(
    url: str | None, token: str | None, data_dir: str | os.PathLike[str] | None
) -> Target | Wallet:
    # An empty argument must not fall through to another node, or to its admin token.
    if "" in (url, token, data_dir):
        raise NodeNotFound("the node's url, token or data_dir is empty")
    # If an argument names the data directory, ignore the variables: they may name another node.
    if data_dir is None:
        url = url or os.getenv("NITRO_RPC_URL")
        token = token or os.getenv("NITRO_TOKEN")
        data_dir = os.getenv("NITRO_DATA_DIR")
    # The default node's token must not go to whatever a URL names.
    if url and not token and not data_dir:
        raise NodeNotFound("a URL needs a token or NITRO_TOKEN: it is in the node's admin.token")
    folder = Path(os.path.expanduser(data_dir or "~/.nitro")).absolute()
    if not url and os.path.exists(folder / "nitro.toml"):
        return Wallet(folder, token and _checked(token))
    return target_in(folder, url or advertised(folder), token)


def advertised(folder: Path, hint: str = "") -> str:
    """The URL in `rpc.url`. A node removes that file when it stops, unless it is killed."""
    return _read(folder / "rpc.url", f"no node is running in {folder}{hint}")


def target_in(folder: Path, url: str, token: str | None) -> Target:
    token = _checked(token or _read(folder / "admin.token", f"{folder} has no token"))
    return Target(_http_url(url), token)


def _checked(token: str) -> str:
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise NodeNotFound("the token is empty, or has a character that no token has")
    return token.strip()


def _read(file: Path, problem: str) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except OSError as error:
        raise NodeNotFound(f"{problem}: {error}") from error


def _http_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text)
    except httpx2.InvalidURL as error:
        raise NodeNotFound(f"the node's URL is malformed: {error}") from error
    if url.scheme not in SCHEMES or not url.host:
        raise NodeNotFound("the node's URL must be ws, wss, http or https, and have a host")
    return url.copy_with(scheme=SCHEMES[url.scheme])
