"""File permissions do not bind root, as whom CI may run."""

import ctypes
import os

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1
LIBC = ctypes.CDLL(None)


def obey_permissions():
    """As a preexec_fn, this makes the program that is started give up root's right to write anywhere."""
    if os.geteuid() == 0 and LIBC.prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0) != 0:
        raise OSError("cannot give up CAP_DAC_OVERRIDE")
