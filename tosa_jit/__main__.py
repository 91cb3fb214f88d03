"""`python -m tosa_jit`."""

from tosa_jit.cli import main

raise SystemExit(main())
