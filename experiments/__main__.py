"""`python -m experiments` is the `r3-paper` command."""

from experiments import cli

raise SystemExit(cli.main())
