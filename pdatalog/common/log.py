"""What the library says while it works. The command line shows both; other callers may listen."""

import logging

notices = logging.getLogger("pdatalog")
progress = logging.getLogger("pdatalog.progress")
