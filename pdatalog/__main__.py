"""`python -m pdatalog`."""

from pdatalog.cli.main import main

main()
