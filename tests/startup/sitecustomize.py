"""Python runs this at the start of every process that a test starts.

Importing torch and transformers makes many objects that are never freed. Searching them for
cycles, again and again and once more at exit, takes about a quarter of a short process's time.
"""

import atexit
import gc
import os

gc.set_threshold(200_000)
atexit.register(gc.freeze)

if os.getenv("START_WARM"):
    from warm import hand_over

    hand_over()
