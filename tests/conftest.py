import os
import sys

# Without a display, Qt would abort the run. Offscreen, only tests of a real window are skipped.
if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
