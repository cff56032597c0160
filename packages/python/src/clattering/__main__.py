"""Makes `python -m clattering` the `clattering` command."""

from ._binary import main

main()
