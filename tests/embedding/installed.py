"""An installed copy of tensorc, and hosts built against it."""

import os
import pathlib
import shlex
import subprocess

PREFIX = pathlib.Path(os.environ["INSTALLED"])
HERE = pathlib.Path(__file__).resolve().parent
EXAMPLES = HERE.parent.parent / "docs" / "examples"


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0, f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


def build(source, static=False):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(PREFIX / "lib" / "pkgconfig")}
    flags = output_of("pkg-config", "--cflags", "--libs", *["--static"] * static, "tensorc", env=environment)
    flags = flags.replace("-ltensorc", "-l:libtensorc.a") if static else flags
    program = PREFIX.parent / source.stem
    compiler = "c++" if source.suffix == ".cpp" else "cc"
    output_of(
        compiler,
        "-O1",
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        source,
        *shlex.split(flags),
        "-pthread",
        "-o",
        program,
    )
    return program
