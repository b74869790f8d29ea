"""Puts the `nitro` binary into the wheel, when `scripts/release` names one."""

import os
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BinaryHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if binary := os.getenv("NITRO_WHEEL_BINARY"):
            build_data["shared_scripts"] = {binary: "nitro"}
            build_data["pure_python"] = False
            build_data["tag"] = f"py3-none-{os.environ['NITRO_WHEEL_PLATFORM']}"
