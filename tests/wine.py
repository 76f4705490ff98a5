"""Running Windows programs under Wine, in a prefix of the tests' own."""

import contextlib
import os
import subprocess

from building import need


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


class Wine:
    def __init__(self, prefix, display):
        self.env = os.environ | {"WINEPREFIX": str(prefix), "DISPLAY": f":{display}", "LC_ALL": "C.UTF-8"}
        # With no .NET and no browser, it offers to download neither.
        self.env |= {
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree=;mshtml=",
            "VK_INSTANCE_LAYERS": "",
            "LD_PRELOAD": "",
        }

    def start(self, *command, env=None, **how):
        return subprocess.Popen(["wine", *map(str, command)], env=self.env | (env or {}), **how)

    def run(self, *command, stdin=b"", status=0, env=None):
        """What it writes, with line ends as on Linux. `log` is then what it wrote to stderr."""
        child = self.start(*command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        out, self.log = (text.decode().replace("\r\n", "\n") for text in child.communicate(stdin, timeout=900))
        assert child.returncode == status, out + self.log
        return out


@contextlib.contextmanager
def running_wine(prefix):
    """Wine 8 has no Vulkan without a display. Its services start first, or they would hold a program's pipes open."""
    need("wine", "wineserver", "Xvfb")
    quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, **quiet) as display:
        wine = Wine(prefix, int(display.stdout.readline()))
        try:
            subprocess.run(
                ["wineserver", "--persistent=600"], env=wine.env, stdout=subprocess.DEVNULL, check=True, **quiet
            )
            assert wine.start("wineboot", "--init", stdout=subprocess.DEVNULL, **quiet).wait() == 0
            yield wine
        finally:
            subprocess.run(["wineserver", "--kill"], env=wine.env)
            display.terminate()
