"""Runs the example against a devnet. NITRO_BIN names the node."""

import json
import os
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
NITRO = os.getenv("NITRO_BIN", str(HERE.parent.parent / "target/debug/nitro"))


class Example(unittest.TestCase):
    def setUp(self) -> None:
        folder = self.enterContext(tempfile.TemporaryDirectory())
        command = [NITRO, "devnet", "--data-dir", folder]
        devnet = self.enterContext(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        self.addCleanup(devnet.kill)
        manifest, deadline = Path(folder, "devnet.json"), time.monotonic() + 120
        while not manifest.exists():
            self.assertTrue(devnet.poll() is None and time.monotonic() < deadline, "no devnet")
            time.sleep(0.02)
        self.nodes = json.loads(manifest.read_text())["nodes"]

    def pay(self, amount: int) -> subprocess.CompletedProcess[str]:
        alice = self.nodes["alice"]
        env = {**os.environ, "NITRO_RPC_URL": alice["rpc"], "NITRO_TOKEN": alice["token"]}
        command = [sys.executable, f"{HERE}/pay.py", self.nodes["bob"]["address"], str(amount)]
        return subprocess.run(
            command, env=env, capture_output=True, text=True, timeout=120, check=False
        )

    def test_it_pays_an_exact_amount_or_says_why_not(self) -> None:
        amount = 2**60 + 1
        paid = self.pay(amount)
        self.assertEqual(paid.returncode, 0, paid.stderr)
        lines = paid.stdout.splitlines()
        self.assertEqual(
            (lines[0], lines[-1]), ("Open: 0 wei paid", f"Complete: {amount} wei paid")
        )

        refused = self.pay(10**30)
        self.assertEqual(refused.returncode, 1)
        self.assertIn("insufficient capacity", refused.stderr)
