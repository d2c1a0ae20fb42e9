"""Where the standalone binary starts."""

import os
import sys

from kscheduler.cli.main import main

# PyInstaller points the loader at the bundled libraries. The programs that we start, such as a
# kubeconfig's credential plugin, need the machine's own.
if (original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None)) is None:
    os.environ.pop("LD_LIBRARY_PATH", None)
else:
    os.environ["LD_LIBRARY_PATH"] = original

sys.exit(main())
