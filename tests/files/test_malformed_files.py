import json
import os
import re
import subprocess
import sys

import malformed_files
import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_malformed_files_are_rejected_with_name_and_cause_in_bounded_memory(tmp_path):
    (tmp_path / "bad").mkdir()
    causes = malformed_files.write_files(tmp_path / "bad")
    environment = os.environ | {"MALLOC_ARENA_MAX": "1"}  # each arena counts toward the limit
    script = [sys.executable, malformed_files.__file__, tmp_path / "bad"]
    subprocess.run(script, cwd=tmp_path, env=environment, check=True)
    messages = json.loads((tmp_path / "messages.json").read_text())
    assert messages.keys() == causes.keys()
    mismatches = [
        (name, text)
        for name, cause in causes.items()
        for text in messages[name]
        if name not in text or not re.search(cause, text.replace(name, "", 1))
    ]
    assert not mismatches
