import sys

from unsculpt.cli.main import main

sys.exit(main())
