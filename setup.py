"""Packaging for R3. Exact, tested versions are in constraints.txt."""

import pathlib
import re

import setuptools

setuptools.setup(
    name="r3-keras",
    version=re.findall(r'__version__ = "(.*)"', pathlib.Path("r3_keras/__init__.py").read_text())[
        0
    ],
    description="Stars and lists from reviews: trains on text, serves from IDs alone.",
    long_description=pathlib.Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.14,<3.15",  # TensorFlow has no build for 3.15.
    packages=setuptools.find_packages(
        include=["r3_keras*", "baselines*", "experiments*", "data_prep*"]
    ),
    package_data={
        "r3_keras": ["py.typed"],
        "r3_keras.web": ["page.*"],
        "baselines.published": ["*.c", "*.py2"],
    },
    # Each stops short of its next major version. NumPy and TensorFlow break in minor ones too.
    # pip cannot build gensim on this Python, so r3_keras/text/install_gensim.py does.
    install_requires=[
        "absl-py>=2.1,<3",
        "chardet>=7.8,<8",
        "duckdb>=2.0.1,<3",
        "fastapi>=0.170,<1",
        "filelock>=4.7,<5",
        "httptools>=0.9,<1",
        "implicit>=0.7.3,<1",
        "importlib_resources>=6,<8",  # tensorflow-datasets needs it and does not declare it.
        "isal>=1.7,<2",
        "keras>=3.15,<4",
        "matplotlib>=3.10.5,<4",
        "numpy>=2.3.2,<2.6",  # TensorFlow 2.22 fails at import under NumPy 2.6.
        "pandas>=2.3.3,<4",
        "prometheus-client>=0.27,<1",
        "py7zr>=1.1,<2",
        "pyarrow>=26,<28",
        "python-calamine>=0.4,<1",
        "python-dateutil>=2.9,<5",
        "scipy>=1.16.1,<2",
        "smart_open>=11,<12",
        "sparse_dot_topn>=1.2,<2",
        "tabulate>=0.9,<1",
        "tensorflow>=2.22.1,<2.23",
        "tensorflow-datasets>=4.9.9,<5",
        "threadpoolctl>=3.5,<4",
        "tqdm>=4.66,<5",
        "uvicorn[standard]>=0.58,<1",
        "xopen>=2.1,<3",
        "xxhash>=3.5,<5",
    ],
    extras_require={
        "gpu": ["tensorflow[and-cuda]>=2.22.1,<2.23"],
        "peers": ["myfm", "scikit-surprise", "setuptools<80"],
        "dev": [
            "httpx",
            "import-linter",
            "jsonschema",
            "mypy",
            "openpyxl",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "tensorboard",
            "trustme",
        ],
    },
    entry_points={
        "console_scripts": ["r3=r3_keras.cli.main:main", "r3-paper=experiments.cli:main"]
    },
)
