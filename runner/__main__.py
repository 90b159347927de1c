import sys

from kubeplace.runner.cli import main

sys.exit(main())
