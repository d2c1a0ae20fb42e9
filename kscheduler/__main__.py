"""`python -m kscheduler`."""

import sys

from kscheduler.cli.main import main

sys.exit(main())
