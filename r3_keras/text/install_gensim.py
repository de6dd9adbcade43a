"""Builds gensim and installs it beside R3: `python -m r3_keras.text.install_gensim`.

gensim has no wheel for Python 3.14, and pip cannot build it, because its source archive holds C
files from an old Cython. Without them, gensim's own build makes new ones. It needs a C++ compiler.
"""

import pathlib
import shutil
import subprocess
import sys
import tempfile

VERSION = "4.4.0"


def _pip(*arguments: str | pathlib.Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments, "--no-deps"], check=True)


def main() -> None:
    """Installs it into the environment that runs this. R3 already has all that gensim needs."""
    with tempfile.TemporaryDirectory() as folder:
        _pip("download", f"gensim=={VERSION}", "--no-binary=gensim", f"--dest={folder}")
        source = pathlib.Path(folder, f"gensim-{VERSION}")
        shutil.unpack_archive(f"{source}.tar.gz", folder, filter="data")
        for generated in [*source.glob("gensim/**/*.c"), *source.glob("gensim/**/*.cpp")]:
            generated.unlink()
        # The archive lacks the source of this spelling index, which R3 never uses.
        (source / "gensim/similarities/fastss.pyx").write_text("FastSS = editdist = None\n")
        _pip("install", source)


if __name__ == "__main__":
    main()
