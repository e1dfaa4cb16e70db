"""``python -m mmm_lib`` is the ``mmm`` command."""

import sys

from mmm_lib.cli import main

if __name__ == "__main__":
    sys.exit(main())
