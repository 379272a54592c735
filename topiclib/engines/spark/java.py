"""Checks for the Java that Spark needs. It uses the standard library alone, so it runs before any set-up."""

import os
import re
import subprocess
import sys

OLDEST = 17
_ADVICE = (
    f"install Java {OLDEST} (Debian: apt install openjdk-17-jre-headless; macOS: brew install openjdk@17)"
)


def problem() -> str | None:
    """One line on what is wrong with the Java that Spark would start, if anything is."""
    home = os.environ.get("JAVA_HOME")
    command = f"{home}/bin/java" if home else "java"
    try:
        answer = subprocess.run([command, "-version"], capture_output=True, text=True).stderr
    except OSError:
        answer = ""
    where = f" in JAVA_HOME ({home})" if home else ""
    version = re.search(r'version "(?:1\.)?(\d+)', answer)
    if not version:
        return f"Spark needs Java, and there is none{where}: {_ADVICE}"
    if int(version[1]) < OLDEST:
        return f"Java {version[1]}{where} is too old for Spark: {_ADVICE}"
    return None


if __name__ == "__main__":
    sys.exit(problem())
