import sys

from fastmetrics.report.command import main

sys.exit(main())
