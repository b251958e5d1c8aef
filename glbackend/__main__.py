import sys

from glbackend.cli import main

sys.exit(main())
