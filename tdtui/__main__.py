import sys

from tdtui.cli import main

sys.exit(main())
