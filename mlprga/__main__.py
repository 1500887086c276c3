"""`python -m mlprga`"""

import sys

from mlprga.cli import main

sys.exit(main())
