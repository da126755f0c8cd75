"""`python -m metarl_agents` is the `metarl` command."""

import sys

from metarl_agents.cli import main

if __name__ == "__main__":
    sys.exit(main())
