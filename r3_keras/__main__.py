"""`python -m r3_keras` is the `r3` command."""

from r3_keras.cli import main

raise SystemExit(main.main())
