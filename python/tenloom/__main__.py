import sys

from tenloom._cli import main

sys.exit(main())
