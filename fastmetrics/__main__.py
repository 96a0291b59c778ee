import sys

from fastmetrics.cli.command import main

sys.exit(main())
